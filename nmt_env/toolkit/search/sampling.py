"""Ancestral sampling."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from nmt_env.toolkit.models.network import Scorer
from nmt_env.toolkit.search.batching import map_by_length, rows_that_fit
from nmt_env.toolkit.search.decoding import Decoding, length_cap
from nmt_env.toolkit.text.vocabulary import Tokens


class Sample(NamedTuple):
    actions: Tokens  # without an end token, if the length cap ended the episode
    log_prob: float  # of drawing them


def draw(probabilities: Tensor, count: int = 1) -> Tensor:
    """(..., V) -> (..., count) indices, by inverse CDF: one random number for each, not V."""
    cumulative = probabilities.cumsum(-1)
    uniform = 1 - torch.rand(*cumulative.shape[:-1], count, device=cumulative.device)  # in (0, 1]
    return torch.searchsorted(cumulative, uniform * cumulative[..., -1:])


@torch.no_grad()
def sample(
    scorer: Scorer, sources: Sequence[Tokens], count: int, max_length: int | None = None
) -> list[list[Sample]]:
    """`count` episodes for each source, each step drawn from the softmax of the scores."""
    vocabulary = scorer.network.vocabulary

    def sample_batch(batch: list[int]) -> list[list[Sample]]:
        decoding = Decoding([scorer], [sources[i] for i in batch], max_length)
        eos = decoding.eos
        paths = torch.full((len(batch), count, decoding.max_steps), eos, device=decoding.device)
        ended = torch.zeros_like(paths[..., 0], dtype=torch.bool)
        log_probs = torch.zeros_like(ended, dtype=torch.float32)
        for step in range(decoding.max_steps):
            scores = decoding.scores()
            probabilities = torch.softmax(scores, -1, out=scores)
            drawn = draw(probabilities, 1 if step else count)  # The K paths share a first state.
            chances = decoding.spread(probabilities.gather(1, drawn)).flatten(1)
            log_probs[decoding.active] += chances.log().masked_fill(ended, 0)
            tokens = decoding.spread(drawn).flatten(1)
            paths[decoding.active, :, step] = tokens
            ended = ended | (tokens == eos)
            keep = decoding.advance(tokens, None, ~ended)
            if keep is not None:
                if not len(keep):
                    break
                ended = ended[keep]
        caps = [length_cap(vocabulary, sources[i], max_length) for i in batch]
        return [
            [Sample(p[: min(cap, p.index(eos) + 1)], q) for p, q in zip(*group, strict=True)]
            for cap, *group in zip(caps, paths.tolist(), log_probs.tolist(), strict=True)
        ]

    rows = rows_that_fit(scorer.network, 320 if scorer.network.device.type == "cpu" else 8192)
    lengths = list(map(len, sources))
    return map_by_length(sample_batch, lengths, max(1, rows // count), 40 * rows // count)
