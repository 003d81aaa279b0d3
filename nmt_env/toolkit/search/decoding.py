"""What beam search and sampling share: stepping scorers in lockstep, and the length cap."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from nmt_env.toolkit.fast.kernels import Places, few_shapes
from nmt_env.toolkit.models.network import Scorer, State
from nmt_env.toolkit.text.vocabulary import Tokens, Vocabulary

GPU_CHECK_INTERVAL = 8  # steps between looks at which sources are done: each look waits for the GPU


def length_cap(vocabulary: Vocabulary, source: Tokens, max_length: int | None = None) -> int:
    """The most actions in an episode, for searching, sampling and stepping alike.

    The episode ends with that action, whichever it is. It is then scored as if the end token
    followed, but that token is no action: nothing chose it.
    """
    return min(3 * len(source) + 10, max_length or vocabulary.max_tokens, vocabulary.max_tokens - 1)


def closed(actions: Tokens, eos: int) -> Tokens:
    """An episode's actions, with the end token added if the cap ended it."""
    return actions if actions[-1:] == [eos] else [*actions, eos]


class Decoding:
    """K growing prefixes for each unfinished source. Several scorers' scores are added.

    Of the B * K prefixes only N are computed: on a CPU, little more than those that live.

    Args:
        states: each scorer's encoding of the sources, if the caller has it already.
    """

    def __init__(
        self,
        scorers: Sequence[Scorer],
        sources: Sequence[Tokens],
        max_length: int | None,
        states: Sequence[State] | None = None,
    ) -> None:
        network = scorers[0].network
        self.eos, self.device = network.vocabulary.eos, network.device
        # The step after the last action can only write the end token.
        caps = [length_cap(network.vocabulary, source, max_length) + 1 for source in sources]
        self.max_steps, self._first_cap = max(caps), min(caps)
        self.active = torch.arange(len(sources), device=self.device)  # (B,) the sources left
        self._caps = torch.tensor(caps, device=self.device)
        self._scorers = scorers
        self._states = list(states or (scorer.network.start(sources) for scorer in scorers))
        self._inputs = torch.full((len(sources), 1, 1), network.bos, device=self.device)
        self._step, self._width = 0, 1
        self._places: Places | None = None
        self._skips = self.device.type == "cpu" and all(s.network.reads_places for s in scorers)

    def scores(self) -> Tensor:
        """(N, V) scores of the next action. Past its cap a prefix can only end."""
        total = None
        for index, scorer in enumerate(self._scorers):
            state = replace(self._states[index], places=self._places)
            hidden, self._states[index] = scorer.network.decode(state, self._inputs)
            scores = scorer.head(hidden.flatten(0, 2))
            total = scores if total is None else total.add_(scores)
        assert total is not None
        total.index_fill_(-1, self._scorers[0].network.banned, -torch.inf)
        self._step += 1
        if self._step >= self._first_cap:
            capped = (self._caps <= self._step).repeat_interleave(self._width)
            capped = capped[self._places.indices] if self._places else capped
            ending = total[:, self.eos].clone()
            total.masked_fill_(capped[:, None], -torch.inf)
            total[:, self.eos] = ending
        return total

    def spread(self, values: Tensor) -> Tensor:
        """(N, ...) -> (B, K, ...), with zeros for the prefixes that were not computed."""
        if places := self._places:
            every = values.new_zeros(places.total, *values.shape[1:])
            values = every.index_copy_(0, places.indices, values)
        return values.unflatten(0, (-1, self._width))

    def rows(self) -> Tensor:
        """(B, K) each prefix's row in `scores`."""
        return self.spread(torch.arange(self._inputs.numel(), device=self.device))

    def advance(self, tokens: Tensor, parents: Tensor | None, live: Tensor) -> Tensor | None:
        """Extend prefix `parents[b, k]` (by default k) by `tokens[b, k]`.

        Sources with no `live` prefix are dropped, a few at a time so that shapes stay few.

        Returns:
            The indices of the sources kept, or None if that is all of them.
        """
        count = self._inputs.numel()
        branching = parents is not None or tokens.shape[1] != self._width
        rows = self.rows()
        rows = rows.expand_as(tokens) if parents is None else rows.gather(1, parents)
        keep, places, self._width = None, None, tokens.shape[1]
        if tokens.is_cpu or self._step % GPU_CHECK_INTERVAL == 0:
            keep = _enough(live.any(1), bits=3 if self._skips and self._width > 1 else 4)
        if keep is not None:
            rows, tokens, live = rows[keep], tokens[keep], live[keep]
            self.active, self._caps = self.active[keep], self._caps[keep]
        if self._skips and (indices := _enough(live.flatten(), bits=4)) is not None:
            places, rows = Places(indices, live.numel()), rows.flatten()[indices]
        if branching or keep is not None or rows.numel() != count:
            self._states = [state.select(rows.flatten(), keep) for state in self._states]
            self._places = places
        tokens = tokens.flatten()[self._places.indices, None] if self._places else tokens
        self._inputs = tokens[..., None]
        return keep


def _enough(needed: Tensor, bits: int) -> Tensor | None:
    """The indices of all that are `needed`, and of a few more. None if that is every index."""
    count = few_shapes(int(needed.sum()), bits)
    if count >= len(needed):
        return None
    return needed.byte().argsort(descending=True, stable=True)[:count]
