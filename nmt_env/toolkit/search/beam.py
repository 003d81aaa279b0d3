"""Beam search, for translating and for estimating Z."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from nmt_env.toolkit.errors import require_beam
from nmt_env.toolkit.models.network import Scorer, State, pad
from nmt_env.toolkit.models.twins import Twins
from nmt_env.toolkit.search.batching import map_by_length, rows_that_fit
from nmt_env.toolkit.search.decoding import Decoding
from nmt_env.toolkit.text.vocabulary import Tokens

_BLOCK = 64
_NARROW = 3.0  # a margin that leaves about half of a beam


class Hypothesis(NamedTuple):
    tokens: Tokens
    score: float  # the sum of its step scores


@dataclass(frozen=True)
class Beam:
    """Everything that the search for one source kept. An empty slot scores -inf."""

    tokens: np.ndarray  # (T, K) the last token of each prefix
    parents: np.ndarray  # (T, K) the slot that it extends
    scores: np.ndarray  # (T, K) best first
    eos: int

    def finished(self) -> list[Hypothesis]:
        """The paths that ended, best first. There may be fewer than K."""
        ends = np.argwhere((self.tokens == self.eos) & (self.scores > -np.inf)).tolist()
        return sorted((self._trace(*end) for end in ends), key=lambda path: -path.score)

    def prefixes(self, length: int) -> list[Hypothesis]:
        """The unfinished prefixes of `length` tokens, best first."""
        step = length - 1
        if step >= len(self.tokens):
            return []
        live = (self.tokens[step] != self.eos) & (self.scores[step] > -np.inf)
        return [self._trace(step, slot) for slot in np.flatnonzero(live).tolist()]

    def survival(self, path: Tokens) -> int:
        """How many of the path's first tokens stayed in the beam."""
        slot = 0
        for step, token in enumerate(path[: len(self.tokens)]):
            kept = (self.tokens[step] == token) & (self.parents[step] == slot)
            slots = np.flatnonzero(kept & (self.scores[step] > -np.inf))
            if not len(slots):
                return step
            slot = int(slots[0])
        return min(len(path), len(self.tokens))

    def _trace(self, step: int, slot: int) -> Hypothesis:
        score, tokens = self.scores.item(step, slot), []
        for earlier in range(step, -1, -1):
            tokens.append(self.tokens.item(earlier, slot))
            slot = self.parents.item(earlier, slot)
        return Hypothesis(tokens[::-1], score)


@torch.no_grad()
def beam_search(
    scorers: Sequence[Scorer],
    sources: Sequence[Tokens],
    width: int,
    *,
    max_length: int | None = None,
    margin: float = inf,
    gold: Sequence[Tokens] | None = None,
    states: Sequence[State] | None = None,
) -> list[Beam]:
    """Search one batch by the sum of the scorers' step scores.

    A path that ends keeps its slot, and the search stops when every slot has ended. This makes
    no assumption that scores fall along a path, and a width of 1 is greedy decoding.

    Args:
        margin: drop a prefix that scores this far below the leader (Freitag and Al-Onaizan, 2017).
            A path that has ended runs on at its mean score, so that a short one sets no high bar.
        gold: stop a source's search once this path has fallen out before its last step.
        states: each scorer's encoding of the sources, if the caller has it already.
    """
    require_beam(width)
    decoding = Decoding(scorers, sources, max_length, states)
    device, eos, count = decoding.device, decoding.eos, len(sources)
    slots = torch.arange(width, device=device)
    scores = torch.zeros(count, 1, device=device)  # (B, K), -inf where no prefix lives
    free = torch.full((count, 1), width, device=device)  # slots that have not ended
    pace = torch.full_like(scores, -inf)  # the best mean step score of a path that has ended
    follower = _GoldFollower(gold, eos, device) if gold is not None else None
    history: list[tuple[Tensor, ...]] = []
    for step in range(decoding.max_steps):
        table = decoding.scores()
        scores, parents, tokens = best_extensions(scores, decoding.rows(), table, width)
        scores = scores.masked_fill(slots >= free, -torch.inf)
        if margin < inf:
            leader = torch.maximum(scores[:, :1], pace * (step + 1))
            scores = scores.masked_fill(scores < leader - margin, -inf)
            means = scores.masked_fill(tokens != eos, -inf) / (step + 1)
            pace = torch.maximum(pace, means.amax(1, keepdim=True))
        history.append((decoding.active, tokens, parents, scores))

        kept = scores > -torch.inf
        ended = kept & (tokens == eos)
        free = free - ended.sum(1, keepdim=True)
        live = kept & ~ended
        if follower:
            live &= follower.still_needed(decoding.active, step, tokens, parents, kept)[:, None]
        scores = scores.masked_fill(~live, -torch.inf)
        keep = decoding.advance(tokens, parents if width > 1 else None, live)
        if keep is not None:
            if not len(keep):
                break
            scores, free, pace = scores[keep], free[keep], pace[keep]
    return _unpack(history, count, eos)


def n_best(
    scorers: Sequence[Scorer],
    sources: Sequence[Tokens],
    width: int,
    max_length: int | None = None,
    margin: float = inf,
) -> list[list[Hypothesis]]:
    """The finished paths of any number of sources, best first."""

    def search(batch: list[int]) -> list[list[Hypothesis]]:
        own = [sources[i] for i in batch]
        beams = beam_search(scorers, own, width, max_length=max_length, margin=margin)
        return [beam.finished() for beam in beams]

    cpu, lengths = scorers[0].network.device.type == "cpu", list(map(len, sources))
    rows = rows_that_fit(scorers[0].network, 320 if cpu else 8192)
    live = width if margin > _NARROW else (width + 1) // 2  # prefixes for each source, roughly
    tokens = (20 if isinstance(scorers[0].network, Twins) else 40) * rows // live  # Two caches.
    return map_by_length(search, lengths, max(1, rows // live), tokens, threaded=cpu)


def best_extensions(
    scores: Tensor, rows: Tensor, table: Tensor, width: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Each source's W highest scores[b, k] + table[rows[b, k], a], with their k and a: (B, W) each.

    They lie in the W blocks of actions with the highest maxima, and finding those is several times
    faster than sorting.

    Args:
        scores, rows: (B, K) of the prefixes. table: (N, V) step scores.
    """
    size = table.shape[1]
    whole = size - size % _BLOCK
    maxima = table[:, :whole].unflatten(1, (whole // _BLOCK, _BLOCK)).amax(-1)
    if whole < size:
        maxima = torch.cat([maxima, table[:, whole:].amax(-1, keepdim=True)], dim=1)
    peaks = (scores[..., None] + maxima[rows]).flatten(1)
    best = peaks.topk(min(width, peaks.shape[1]), sorted=False).indices
    parents, blocks = best // maxima.shape[1], best % maxima.shape[1]
    actions = blocks[..., None] * _BLOCK + torch.arange(_BLOCK, device=table.device)
    beyond, actions = actions >= size, actions.clamp(max=size - 1)
    steps = table.take(rows.gather(1, parents)[..., None] * size + actions)  # (B, W, block)
    totals = (scores.gather(1, parents)[..., None] + steps).masked_fill_(beyond, -torch.inf)
    totals = totals.flatten(1)
    if totals.shape[1] < width:
        totals = torch.nn.functional.pad(totals, (0, width - totals.shape[1]), value=-torch.inf)
    totals, chosen = totals.topk(width)
    chosen = chosen.clamp(max=actions[0].numel() - 1)
    return totals, parents.gather(1, chosen // _BLOCK), actions.flatten(1).gather(1, chosen)


class _GoldFollower:
    """Tracks the slot that holds each gold prefix."""

    def __init__(self, gold: Sequence[Tokens], eos: int, device: torch.device) -> None:
        self._gold, self._eos = pad(gold, eos, device)[0], eos
        self._slot = torch.zeros(len(gold), dtype=torch.long, device=device)

    def still_needed(
        self, active: Tensor, step: int, tokens: Tensor, parents: Tensor, kept: Tensor
    ) -> Tensor:
        """(B,) bool. At gold's end the search runs on, to find the other finished paths."""
        expected = self._gold[active, min(step, self._gold.shape[1] - 1)]
        match = kept & (tokens == expected[:, None]) & (parents == self._slot[active, None])
        self._slot[active] = match.byte().argmax(1)
        return match.any(1) | (expected == self._eos)


def _unpack(history: list[tuple[Tensor, ...]], count: int, eos: int) -> list[Beam]:
    steps = np.repeat(np.arange(len(history)), [len(entry[0]) for entry in history])
    active, *columns = (torch.cat(column).cpu().numpy() for column in zip(*history, strict=True))
    tables = []
    for column, fill in zip(columns, (0, 0, -np.inf), strict=True):
        tables.append(np.full((count, len(history), column.shape[1]), fill, dtype=column.dtype))
        tables[-1][active, steps] = column
    return [
        Beam(tokens, parents, scores, eos) for tokens, parents, scores in zip(*tables, strict=True)
    ]
