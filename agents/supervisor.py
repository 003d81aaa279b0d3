"""Runs `learn` to a budget, with logs, and checkpoints between an update and the next rollout."""

import textwrap
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import KVWriter, Logger
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from agents.base import SentenceAgent
from agents.callbacks import DevCallback, Periodic, RefitCallback
from nmt_env.toolkit.errors import TrainingError
from nmt_env.toolkit.training.checkpoint import Checkpoint
from nmt_env.toolkit.training.logs import Log, percent_bar
from nmt_env.toolkit.training.loop import Budget, Workspace
from nmt_env.toolkit.training.selection import Best

STOCK_ROUND = (
    8  # rollouts after which a stock algorithm's episodes restart, so a checkpoint holds none
)


def reward_weights(model: Any) -> dict[str, float]:
    return dict(getattr(model.env.get_attr("task", [0])[0].reward, "weights", {}))


class _Finished(Exception):
    """Ends `learn` before a rollout. A callback's False would come only after one."""


class _Writer(KVWriter):
    def __init__(self, log: Log) -> None:
        self._log = log

    def write(
        self, key_values: dict[str, Any], key_excluded: dict[str, Any], step: int = 0
    ) -> None:
        for key, value in key_values.items():
            if isinstance(value, str):
                self._log.text(key, textwrap.dedent(value), step)
            elif "tensorboard" not in key_excluded[key]:
                self._log.scalars({key: value}, step)

    def close(self) -> None:
        self._log.close()


class Supervisor(BaseCallback):
    """Calls the dev and refit callbacks itself, because they must act before a checkpoint."""

    def __init__(
        self,
        budget: Budget,
        seed: int,
        workspace: Workspace,
        dev: DevCallback,
        refitter: RefitCallback | None,
    ) -> None:
        super().__init__()
        self._budget, self._seed, self._workspace = budget, seed, workspace
        self._dev, self._refitter = dev, refitter
        self._periodic: list[Periodic] = [refitter, dev] if refitter else [dev]
        self._checkpoint = Checkpoint(workspace.checkpoint)
        self._rollout, self._started = 0, 0.0

    def run(self, model: OnPolicyAlgorithm, callbacks: Sequence[BaseCallback] = ()) -> None:
        """Train `model`, and leave its policy at its best on dev."""
        for callback in (self, *self._periodic):
            callback.init_callback(model)
        self._resume(model)
        try:
            with suppress(_Finished):
                every = [self, *callbacks]
                model.learn(2**62, every, log_interval=2**62, reset_num_timesteps=False)
            self._dev.on_training_end()
        finally:
            self._bar.close()
            self._log.close()

    def _resume(self, model: Any) -> None:
        saved = self._checkpoint.load()
        if saved:
            model.set_parameters(saved["parameters"])
            model.num_timesteps, model._n_updates = saved["timesteps"], saved["updates"]
            self._rollout, self._budget.seconds = saved["rollout"], saved["seconds"]
            self._dev.best = Best(**saved["best"])
            self._dev.first_outputs, self._dev.strikes = saved["first_outputs"], saved["strikes"]
            for callback, done in zip(self._periodic, saved["done"], strict=True):
                callback.done = done
            if self._refitter:
                self._refitter.pay(saved["weights"])
            if isinstance(model, SentenceAgent):
                model.load_training_state(saved["agent"])
        self._log = Log(self._workspace.tensorboard, model.num_timesteps if saved else None)
        self._bar = percent_bar(self._workspace.name, self._workspace.row)
        model.set_logger(Logger(None, [_Writer(self._log)]))

    def _advance_clock(self) -> None:
        if not all(p.isfinite().all() for p in self.model.policy.parameters()):
            raise TrainingError("the policy's weights are not finite; the last checkpoint is kept")
        progress = min(1.0, self._budget.progress(self._rollout))
        self._bar.update(progress - self._bar.n)
        if progress >= 1:
            self._checkpoint.save(self._state())
            raise _Finished
        for user in (self.model, *self._periodic):
            user.progress = progress  # type: ignore[attr-defined]

    def _on_rollout_start(self) -> None:
        if self._started:  # SB3 would log before the update, and at the dev callback's step again.
            self._budget.seconds += time.perf_counter() - self._started
            self.model.dump_logs()
        self._advance_clock()
        for callback in self._periodic:
            callback.on_rollout_start()
        if self._dev.stopped:
            raise _Finished
        self._bar.set_postfix(self._dev.best.history[-1], refresh=False)
        stock = not isinstance(self.model, SentenceAgent)
        if not stock or self._rollout % STOCK_ROUND == 0:
            self._checkpoint.save_if_due(self._state)
        if stock:
            seed = int(np.random.SeedSequence([self._seed, self._rollout]).generate_state(1)[0])
            self.model.set_random_seed(seed)
            if self._rollout % STOCK_ROUND == 0:
                self.model._last_obs = self.training_env.reset()  # type: ignore[assignment]
                self.model._last_episode_starts = np.ones(self.model.n_envs, dtype=bool)
        self._rollout += 1
        self._started = time.perf_counter()

    def _on_step(self) -> bool:
        if steps := [info["kl"] for info in self.locals["infos"] if "kl" in info]:
            self.logger.record_mean("train/kl_per_token", float(np.mean(steps)))
        return True

    def _state(self) -> dict[str, Any]:
        self._log.flush()
        model, dev = self.model, self._dev
        return {
            "parameters": model.get_parameters(),
            "timesteps": model.num_timesteps,
            "updates": model._n_updates,
            "rollout": self._rollout,
            "seconds": self._budget.seconds,
            "best": vars(dev.best),
            "first_outputs": dev.first_outputs,
            "strikes": dev.strikes,
            "done": [callback.done for callback in self._periodic],
            "weights": reward_weights(model),
            "agent": model.training_state() if isinstance(model, SentenceAgent) else {},
        }
