"""Callbacks for any SB3 algorithm that trains a `TranslationPolicy`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from agents.refitting import refit_reward
from agents.selection import Referee
from nmt_env.rewards.refit import Refit
from nmt_env.toolkit.models.network import Network
from nmt_env.toolkit.text.corpus import Pair
from nmt_env.toolkit.training.logs import code_block
from nmt_env.toolkit.training.selection import Best, DevSet


class KLCallback(BaseCallback):
    """Logs what a `KLAnchor` reports, as `train/kl_per_token`."""

    def _on_step(self) -> bool:
        if steps := [info["kl"] for info in self.locals["infos"] if "kl" in info]:
            self.logger.record_mean("train/kl_per_token", float(np.mean(steps)))
        return True


class Periodic(KLCallback):
    """Acts `times` times, evenly through `learn`, between an update and the next rollout."""

    def __init__(self, times: int) -> None:
        super().__init__()
        self.times, self.done = times, 0

    def act(self) -> None:
        raise NotImplementedError

    def _on_rollout_start(self) -> None:
        progress = self.model.num_timesteps / max(1, self.locals["total_timesteps"])
        if self.done <= progress * self.times and self.done < self.times:
            self.done = int(progress * self.times) + 1
            self.act()


class DevCallback(Periodic):
    """Has a `Referee` judge greedy translations of dev, and ends with the policy at its best."""

    def __init__(self, dev: Sequence[tuple[str, str]], times: int = 8) -> None:
        super().__init__(times)
        self.best = Best()
        self._pairs = [Pair(*pair) for pair in dev]
        self._referee: Referee | None = None

    @property
    def network(self) -> Network:
        return self.model.policy.network  # type: ignore[return-value]

    @property
    def stopped(self) -> bool:
        return bool(self._referee and self._referee.stopped)

    def act(self) -> None:
        self._referee = self._referee or Referee(DevSet(self.network, self._pairs))
        evaluation = self._referee.evaluate(
            self.network, self.training_env.get_attr("task", [0])[0]
        )
        self.best.offer(self.network, evaluation, self.model.num_timesteps)
        _record(self, "dev", evaluation.scores)
        _record(self, "reward_shares", self._referee.shares)
        samples = code_block(evaluation.samples)
        self.logger.record("dev/samples", samples, exclude=("stdout", "log", "csv", "json"))
        self.logger.dump(self.model.num_timesteps)

    def _on_step(self) -> bool:
        return super()._on_step() and not self.stopped

    def _on_training_end(self) -> None:
        if not self.stopped:
            self.act()
        assert self._referee
        self._referee.verdict(self.best)
        self.best.restore(self.network)


class RefitCallback(Periodic):
    """Calls `refit_reward` on held-out `pairs`. Between refits the reward is frozen."""

    def __init__(
        self, refit: Refit, pairs: Sequence[Pair], times: int = 8, repeats: int = 1
    ) -> None:
        super().__init__(times)
        self._arguments = (refit, pairs, repeats)

    def act(self) -> None:
        _record(self, "weights", refit_reward(self.model, *self._arguments))


def _record(callback: BaseCallback, prefix: str, values: dict[str, Any]) -> None:
    for name, value in values.items():
        callback.logger.record(f"{prefix}/{name}", value)
