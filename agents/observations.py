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
    """`states`, without gradients, that keeps the decoder's cache from one step to the next.

    A row is followed from its episode's first step, for as long as the weights stay the same.
    """

    def __init__(self, network: Network) -> None:
        self._network, self._key = network, None

    def states(self, observed: Observed) -> Tensor:
        network, lengths = self._network, _lengths(observed.target)
        # A fused optimiser leaves a weight's version as it was, so look at a value of each too.
        firsts = torch.stack([weight.view(-1)[0] for weight in network.parameters()]).tolist()
        weights = [firsts, network.device, *(weight._version for weight in network.parameters())]
        key = (observed.source.shape, torch.is_autocast_enabled(network.device.type), weights)
        if key != self._key:
            self._key, self._rows = key, Rows(network, len(lengths))  # type: ignore[assignment]
            self._followed = torch.zeros_like(lengths, dtype=torch.bool)
            self._last = observed
        elif all(map(torch.equal, observed, self._last)):
            return self._hidden
        last, newest = self._last, (lengths - 1).clamp(min=0)[:, None]
        goes_on = (observed.target.scatter(1, newest, -1) == last.target).all(1)
        goes_on &= (observed.source == last.source).all(1)
        self._followed = followed = (self._followed & goes_on) | (lengths == 0)
        if starting := (lengths == 0).nonzero()[:, 0].tolist():
            sources = [observed.source[row] for row in starting]
            self._rows.restart(starting, [ids[ids >= 0].tolist() for ids in sources])
        if followed.any():
            hidden = self._rows.read(observed.target.gather(1, newest)[:, 0], idle=~followed)
            if not followed.all():
                hidden[~followed] = states(network, Observed(*(ids[~followed] for ids in observed)))
        else:
            hidden = states(network, observed)
        self._last, self._hidden = observed, hidden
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
