"""Ancestral sampling."""

from collections.abc import Sequence

import torch
from torch import Tensor

from nmt_env.toolkit.models.network import Scorer
from nmt_env.toolkit.search.batching import map_by_length
from nmt_env.toolkit.search.decoding import Decoding
from nmt_env.toolkit.text.vocabulary import Tokens


def draw(probabilities: Tensor, count: int = 1) -> Tensor:
    """(..., V) -> (..., count) indices, by inverse CDF: one random number for each, not V."""
    cumulative = probabilities.cumsum(-1)
    uniform = 1 - torch.rand(*cumulative.shape[:-1], count, device=cumulative.device)  # in (0, 1]
    return torch.searchsorted(cumulative, uniform * cumulative[..., -1:])


@torch.no_grad()
def sample(
    scorer: Scorer, sources: Sequence[Tokens], count: int, max_length: int | None = None
) -> list[list[Tokens]]:
    """`count` paths for each source, each step drawn from the softmax of the scores."""

    def sample_batch(batch: list[int]) -> list[list[Tokens]]:
        decoding = Decoding([scorer], [sources[i] for i in batch], max_length)
        eos = decoding.eos
        paths = torch.full((len(batch), count, decoding.max_steps), eos, device=decoding.device)
        ended = torch.zeros_like(paths[..., 0], dtype=torch.bool)
        for step in range(decoding.max_steps):
            # The K paths share their first state.
            scores = decoding.scores()
            drawn = draw(torch.softmax(scores, -1, out=scores), 1 if step else count)
            tokens = decoding.spread(drawn).flatten(1)
            paths[decoding.active, :, step] = tokens
            ended = ended | (tokens == eos)
            keep = decoding.advance(tokens, None, ~ended)
            if keep is not None:
                if not len(keep):
                    break
                ended = ended[keep]
        return [[path[: path.index(eos) + 1] for path in group] for group in paths.tolist()]

    rows = 320 if scorer.network.device.type == "cpu" else 8192
    lengths = list(map(len, sources))
    return map_by_length(sample_batch, lengths, max(1, rows // count), 40 * rows // count)
