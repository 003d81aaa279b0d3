"""Score given paths by teacher forcing."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from nmt_env.toolkit.fast.kernels import few_shapes
from nmt_env.toolkit.models.network import Network, Scorer, State, pad, widen
from nmt_env.toolkit.search.batching import map_by_length, rows_that_fit
from nmt_env.toolkit.text.vocabulary import Tokens

_LOGITS = 1 << 21  # scores held at once without gradients: about what fits in the CPU's cache
_SPARED = 600  # positions that must be saved for several calls of the decoder to beat one


@dataclass(frozen=True)
class Paths:
    """Up to K paths, or prefixes, for each of B sources."""

    actions: Tensor  # (B, K, T)
    mask: Tensor  # (B, K, T) bool, False for padding

    @classmethod
    def of(cls, groups: Sequence[Sequence[Tokens]], device: torch.device) -> Paths:
        width = max(map(len, groups))
        rows = [path for group in groups for path in [*group, *[[]] * (width - len(group))]]
        actions, mask = pad(rows, 0, device)
        return cls(actions.view(len(groups), width, -1), mask.view(len(groups), width, -1))

    def __getitem__(self, sources: slice) -> Paths:
        return Paths(self.actions[sources], self.mask[sources])

    @property
    def valid(self) -> Tensor:
        """(B, K) bool, False where a source has fewer than K paths."""
        return self.mask[..., 0]

    @cached_property
    def first_visits(self) -> Tensor:
        """(B, K, T) the flat position at which each state first occurs.

        Paths with a common prefix share states, and each state needs computing only once.
        """
        actions, mask = self.actions, self.mask
        flat = torch.arange(mask.numel(), device=mask.device).view(mask.shape)
        if not 1 < mask.shape[1] <= 128:
            return flat
        differs = actions[:, :, None, :-1] != actions[:, None, :, :-1]  # (B, K, K, T - 1)
        same = F.pad(differs.cumsum(-1, dtype=torch.int16), (1, 0)).eq(0) & mask[:, None]
        return flat.gather(1, same.byte().argmax(dim=2))


def hidden_states(network: Network, state: State, paths: Paths) -> Tensor:
    """phi(s) of the state in which each action is taken, from a fresh `state`: (B, K, T, D)."""
    inputs = F.pad(paths.actions[..., :-1], (1, 0), value=network.bos)
    _, width, steps = inputs.shape
    if not inputs.is_cpu or inputs.numel() < _SPARED:
        return network.decode(state, inputs)[0]
    # A path is read only as far as it visits new states, and short ones apart from long ones.
    flat = torch.arange(inputs.numel()).view(inputs.shape)
    lengths = ((flat % steps + 1) * (paths.mask & (paths.first_visits == flat))).amax(-1).flatten()
    if inputs.numel() - lengths.sum() < max(_SPARED, inputs.numel() // 4):
        return network.decode(state, inputs)[0]
    order = lengths.argsort(stable=True)[-few_shapes(int(lengths.count_nonzero())) :]
    parts, positions = [], []
    for rows in order.chunk(3):
        own = max(1, int(lengths[rows[-1]]))
        prefixes = inputs.flatten(0, 1)[rows, None, :own]
        parts.append(network.decode(state.select(rows, rows // width), prefixes)[0].flatten(0, 2))
        positions.append(flat.flatten(0, 1)[rows, :own].flatten())
    read = torch.cat(positions)
    index = torch.zeros_like(flat).flatten().index_copy_(0, read, torch.arange(len(read)))
    hidden = torch.cat(parts).index_select(0, index[paths.first_visits.flatten()])
    return hidden.view(*inputs.shape, -1)


def action_scores(scorer: Scorer, hidden: Tensor, paths: Paths) -> Tensor:
    """The score of each action taken: (B, K, T), zero for padding."""
    states, which = paths.first_visits[paths.mask].unique(return_inverse=True)
    states = F.pad(states, (0, -len(states) % 32 * (len(states) > 256)))  # `linear` need not pad.
    distinct, actions = hidden.flatten(0, 2).index_select(0, states), paths.actions[paths.mask]
    rows = max(128, few_shapes(_LOGITS // scorer.network.vocabulary.size))
    if torch.is_grad_enabled() or not hidden.is_cpu or len(states) <= rows:
        scores = scorer.chosen(distinct, which, actions)
    else:
        scores = widen(hidden.new_empty(len(actions)))
        for index, part in enumerate(distinct.split(rows)):
            here = (which // rows == index).nonzero()[:, 0]
            scores[here] = scorer.chosen(part, which[here] % rows, actions[here])
    return scores.new_zeros(paths.mask.shape).masked_scatter(paths.mask, scores)


def step_scores(scorer: Scorer, sources: Sequence[Tokens], paths: Paths) -> Tensor:
    """Encode, decode and score one batch: (B, K, T), zero for padding."""
    network = scorer.network
    return action_scores(scorer, hidden_states(network, network.start(sources), paths), paths)


@torch.no_grad()
def score_each_step(
    scorer: Scorer, sources: Sequence[Tokens], paths: Sequence[Tokens]
) -> list[list[float]]:
    """Every step's score, for any number of (source, path) pairs.

    Repeated pairs are scored once, and the paths of one source share its encoding.
    """
    keys = [(tuple(s), tuple(p)) for s, p in zip(sources, paths, strict=True)]
    by_source: dict[tuple[int, ...], list[Tokens]] = {}
    for source, path in dict.fromkeys(keys):
        by_source.setdefault(source, []).append(list(path))
    by_size: dict[int, list[tuple[Tokens, list[Tokens]]]] = {}
    for source, group in by_source.items():
        group.sort(key=len)
        for start in range(0, len(group), 16):
            part = group[start : start + 16]
            by_size.setdefault(len(part), []).append((list(source), part))
    if len(by_size) > 1 and len(by_source) <= 64:  # Too few to be worth a call for each size.
        by_size = {max(by_size): [item for items in by_size.values() for item in items]}
    scores = {}
    for size, items in by_size.items():
        for (tokens, group), rows in zip(items, _score_groups(scorer, items, size), strict=True):
            for member, row in zip(group, rows, strict=False):
                scores[tuple(tokens), tuple(member)] = row[: len(member)]
    return [scores[key] for key in keys]


def score_paths(scorer: Scorer, sources: Sequence[Tokens], paths: Sequence[Tokens]) -> list[float]:
    return [sum(steps) for steps in score_each_step(scorer, sources, paths)]


def _score_groups(
    scorer: Scorer, items: list[tuple[Tokens, list[Tokens]]], size: int
) -> list[list[list[float]]]:
    def score(batch: list[int]) -> list[list[list[float]]]:
        paths = Paths.of([items[i][1] for i in batch], scorer.network.device)
        return step_scores(scorer, [items[i][0] for i in batch], paths).tolist()

    lengths = [max(len(source), len(group[-1])) for source, group in items]
    cpu = scorer.network.device.type == "cpu"
    rows = 256 if cpu else rows_that_fit(scorer.network, 4096, positions=24)
    return map_by_length(score, lengths, max(1, rows // size), 24 * rows // size, threaded=cpu)
