"""What beam search and sampling share: stepping scorers in lockstep, and the length cap."""

from collections.abc import Sequence

import torch
from torch import Tensor

from nmt_env.models.network import Scorer
from nmt_env.text.vocabulary import Tokens

GPU_CHECK_INTERVAL = 8  # steps between looks at which sources are done: each look waits for the GPU


def length_cap(source: Tokens, most: int) -> int:
    """The longest path searched for, end token included."""
    return min(most, 3 * len(source) + 10)


class Decoding:
    """K growing prefixes for each unfinished source. Several scorers' scores are added."""

    def __init__(
        self, scorers: Sequence[Scorer], sources: Sequence[Tokens], max_length: int | None
    ) -> None:
        network = scorers[0].network
        self.eos, self.device = network.vocabulary.eos, network.device
        most = min(max_length or network.vocabulary.max_tokens, network.vocabulary.max_tokens)
        caps = [length_cap(source, most) for source in sources]
        self.max_steps, self._first_cap = max(caps), min(caps)
        self.active = torch.arange(len(sources), device=self.device)  # (B,) the sources left
        self._caps = torch.tensor(caps, device=self.device)
        self._scorers = scorers
        self._states = [scorer.network.start(sources) for scorer in scorers]
        self._inputs = torch.full((len(sources), 1), network.bos, device=self.device)
        self._step = 0

    def scores(self) -> Tensor:
        """(B, K, V) scores of the next action. At its cap a prefix can only end."""
        total = None
        for index, (network, head) in enumerate(self._scorers):
            hidden, self._states[index] = network.decode(
                self._states[index], self._inputs[..., None]
            )
            scores = head(hidden[:, :, 0])
            total = scores if total is None else total.add_(scores)
        assert total is not None
        total.index_fill_(-1, self._scorers[0].network.banned, -torch.inf)
        self._step += 1
        if self._step >= self._first_cap:
            ending = total[..., self.eos].clone()
            total.masked_fill_((self._caps <= self._step)[:, None, None], -torch.inf)
            total[..., self.eos] = ending
        return total

    def advance(self, tokens: Tensor, parents: Tensor | None, busy: Tensor) -> Tensor | None:
        """Extend prefix `parents[b, k]` (by default k) by `tokens[b, k]`.

        Sources that are no longer `busy` are dropped, a few at a time so that shapes stay few.

        Returns:
            The indices of the sources kept, or None if that is all of them.
        """
        count, width = self._inputs.shape
        keep = None
        if tokens.is_cpu or self._step % GPU_CHECK_INTERVAL == 0:
            left = int(busy.sum())
            left += -left % (1 << max(0, left.bit_length() - 3))
            if left < count:
                keep = busy.byte().argsort(descending=True, stable=True)[:left]
        if parents is not None or keep is not None or tokens.shape[1] != width:
            if parents is None:
                parents = torch.arange(tokens.shape[1], device=self.device) % width
            rows = parents + width * torch.arange(count, device=self.device)[:, None]
            if keep is not None:
                rows, tokens = rows[keep], tokens[keep]
                self.active, self._caps = self.active[keep], self._caps[keep]
            self._states = [state.select(rows.flatten(), keep) for state in self._states]
        self._inputs = tokens
        return keep
