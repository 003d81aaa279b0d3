"""From the environment's observations to the decoder's states phi(s). Axes: N observations."""

from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.models.network import Network
from nmt_env.toolkit.search.rows import Rows


class Observed(NamedTuple):
    """(N, L) token ids, with -1 for padding."""

    source: Tensor
    target: Tensor

    @classmethod
    def of(cls, observation: dict[str, Tensor]) -> Self:
        if (lengths := observation["source_length"]).is_floating_point() and lengths.frac().any():
            raise InputError("observations must stay token ids: give VecNormalize norm_obs=False")
        places = torch.arange(observation["source"].shape[1], device=lengths.device)
        return cls(
            *(
                observation[key].long().where(places < observation[f"{key}_length"], -1)
                for key in cls._fields
            )
        )


def states(network: Network, observed: Observed) -> Tensor:
    """(N, D). Observations of one episode are read together, as the longest of them."""
    source, target = (_trimmed(ids) for ids in observed)
    # Sorted, a prefix stands just before what extends it.
    rows, places = torch.cat([source, target], 1).unique(dim=0, return_inverse=True)
    is_prefix = ((rows[:-1] == rows[1:]) | _ends(rows[:-1], source.shape[1])).all(1)
    longest = F.pad(~is_prefix, (0, 1), value=True)
    episodes = (longest.cumsum(0) - longest.long())[places]
    hidden, starts = _read(network, *rows[longest].split([source.shape[1], target.shape[1]], 1))
    return hidden[starts[episodes] + _lengths(target)]


class Follower:
    """`states`, without gradients, that keeps the decoder's cache from one step to the next."""

    _rows: Rows
    _last: Observed
    _hidden: Tensor

    def __init__(self, network: Network) -> None:
        self._network, self._key = network, []  # type: ignore[var-annotated]

    def states(self, observed: Observed) -> Tensor:
        network, lengths = self._network, _lengths(observed.target)
        # A fused optimiser leaves a weight's version as it was, so look at a value of each too.
        weights = list(network.parameters())
        key = [observed.source.shape, network.device, *(weight._version for weight in weights)]
        key += torch.stack([weight.view(-1)[0] for weight in weights]).tolist()
        if key != self._key or not all(map(torch.equal, observed, self._last, strict=True)):
            newest = (lengths - 1).clamp(min=0)[:, None]
            if key == self._key and self._follows(observed, newest, lengths == 0):
                self._restart(observed, (lengths == 0).nonzero()[:, 0].tolist())
                self._hidden = self._rows.read(observed.target.gather(1, newest)[:, 0])
            else:
                self._hidden = self._catch_up(observed, lengths)
            self._key, self._last = key, observed
        return self._hidden

    def _follows(self, observed: Observed, newest: Tensor, starting: Tensor) -> bool:
        """Whether each row is the last one with a token more, or starts an episode."""
        same = (observed.target.scatter(1, newest, -1) == self._last.target).all(1)
        return bool((starting | same & (observed.source == self._last.source).all(1)).all())

    def _restart(self, observed: Observed, rows: list[int]) -> None:
        if rows:
            sources = observed.source[rows].tolist()
            self._rows.restart(rows, [[token for token in ids if token >= 0] for ids in sources])

    def _catch_up(self, observed: Observed, lengths: Tensor) -> Tensor:
        """Read all prefixes anew. The shorter ones wait, so that they end together."""
        self._rows = Rows(self._network, len(lengths))
        self._restart(observed, list(range(len(lengths))))
        for left in range(int(lengths.max()), -1, -1):
            self._rows.rewind((lengths <= left).nonzero()[:, 0])
            previous = (lengths - left - 1).clamp(min=0)[:, None]
            hidden = self._rows.read(observed.target.gather(1, previous)[:, 0])
        return hidden


def _read(network: Network, source: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """Every state of E episodes, (M, D), and the (E,) row at which each one's begin.

    Short sources are read apart from long ones, and so are prefixes, which spares the padding.
    """
    parts, starts, done = [], source.new_zeros(len(source)), 0
    for group in _lengths(source).argsort().chunk(min(3, 1 + len(source) // 48)):
        ids = _trimmed(source[group])
        state = network.encode(ids.clamp(min=0), ids >= 0)
        for part in _lengths(target[group]).argsort().chunk(min(3, 1 + len(group) // 24)):
            prefixes = _trimmed(target[group[part]]).clamp(min=0)
            inputs = F.pad(prefixes, (1, 0), value=network.bos)
            parts.append(network.decode(state.select(part, part), inputs[:, None])[0].flatten(0, 2))
            starts[group[part]] = done + inputs.shape[1] * torch.arange(len(part)).to(starts)
            done += inputs.numel()
    return torch.cat(parts), starts


def _ends(rows: Tensor, sources: int) -> Tensor:
    """True for the padding after each target, in rows whose first `sources` are the source."""
    return F.pad(rows[:, sources:] < 0, (sources, 0))


def _lengths(ids: Tensor) -> Tensor:
    return (ids >= 0).sum(1)


def _trimmed(ids: Tensor) -> Tensor:
    return ids[:, : int(_lengths(ids).max())]
