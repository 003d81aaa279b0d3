"""An SB3 algorithm as a job for the training driver."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import KVWriter, Logger

from agents.base import SentenceAgent
from agents.config import TrainingConfig
from agents.refitting import refit_reward
from agents.selection import Referee
from nmt_env.rewards.refit import Refit
from nmt_env.toolkit.errors import TrainingError
from nmt_env.toolkit.text.corpus import Pair
from nmt_env.toolkit.training.logs import Log
from nmt_env.toolkit.training.loop import Job
from nmt_env.toolkit.training.selection import Evaluation

# A stock algorithm's step is this many rollouts, from fresh episodes: so a checkpoint holds none.
STOCK_ROUND = 8
SEARCH_REFITS = 3  # in a row: what search finds follows the weights at once, without training


class AgentJob(Job):
    """A step is one call of `learn`.

    Args:
        refit: a function from episodes to reward weights, and the held-out pairs that it expects.
    """

    def __init__(
        self,
        model: Any,
        referee: Referee,
        callbacks: Sequence[BaseCallback],
        refit: tuple[Refit, Sequence[Pair]] | None,
        config: TrainingConfig,
    ) -> None:
        self.model, self.module, self.referee = model, model.policy.network, referee
        self._callbacks, self._refit = list(callbacks), refit
        self._refits, self._keep_last = config.refits or 0, config.keep_last
        self._refitted, self._writer = 0, _Writer()
        model.set_logger(Logger(None, [self._writer]))

    @property
    def weights(self) -> dict[str, float]:
        return self.model.env.get_attr("reward_weights", [0])[0]

    def prepare(self, progress: float, log: Log) -> None:
        self._writer.log = log
        if self._refit and self._refitted <= progress * self._refits < self._refits:
            self._refitted = int(progress * self._refits) + 1
            repeats = SEARCH_REFITS if getattr(self.model, "family", "") == "search" else 1
            weights = refit_reward(self.model, *self._refit, repeats)
            log.scalars(weights, self.model.num_timesteps, "weights/")

    def update(self, step: int, progress: float, log: Log) -> None:
        model, length = self.model, 1
        if isinstance(model, SentenceAgent):
            model.progress = progress
        else:
            model.set_random_seed(
                int(np.random.SeedSequence([model.seed, step]).generate_state(1)[0])
            )
            model.set_env(model.env, force_reset=True)
            length = STOCK_ROUND * model.n_steps * model.n_envs
        model.learn(length, self._callbacks, log_interval=None, reset_num_timesteps=False)
        if not isinstance(model, SentenceAgent):  # Ours do both of these themselves.
            model.dump_logs()
            if not all(parameter.isfinite().all() for parameter in model.policy.parameters()):
                raise TrainingError(
                    "the policy's weights are not finite; the last checkpoint is kept"
                )

    def evaluate(self) -> Evaluation:
        evaluation = self.referee.evaluate(
            self.model.policy.network, self.model.env.get_attr("task", [0])[0]
        )
        self._writer.log.scalars(self.referee.shares, self.model.num_timesteps, "reward_shares/")
        self.stopped = self.referee.stopped
        if self._keep_last:  # The later the better, unless it exploits the reward.
            return evaluation._replace(
                merit=-1 if self.referee.strikes else self.model.num_timesteps
            )
        return evaluation

    def clock(self, step: int) -> int:
        return self.model.num_timesteps

    def state(self) -> dict[str, Any]:
        model = self.model
        return {
            "parameters": model.get_parameters(),
            "timesteps": model.num_timesteps,
            "first_outputs": self.referee.first_outputs,
            "strikes": self.referee.strikes,
            "refitted": self._refitted,
            "weights": self.weights,
            "agent": model.training_state() if isinstance(model, SentenceAgent) else {},
        }

    def load(self, state: dict[str, Any]) -> None:
        if "rollout" in state:
            _upgrade(state)
        model, referee = self.model, self.referee
        model.set_parameters(state["parameters"])
        model.num_timesteps, self._refitted = state["timesteps"], state["refitted"]
        referee.first_outputs, referee.strikes = state["first_outputs"], state["strikes"]
        self.stopped = referee.stopped
        if self._refit:
            model.env.env_method("set_weights", state["weights"])
        if isinstance(model, SentenceAgent):
            model.load_training_state(state["agent"])


def _upgrade(state: dict[str, Any]) -> None:
    """From checkpoint format 1, whose rollout of expert iteration was a pool of 16 updates and
    their references. Its paths lack their rewards, so search finds them again."""
    agent, rollouts = state["agent"], state["rollout"]
    state["refitted"] = state["done"][0] if len(state["done"]) == 2 else 0
    state["step"] = 16 * rollouts if "found" in agent else rollouts if agent else rollouts // 8
    agent |= {"unreported": [], "memory": {}, "plan": [], "pools": rollouts}


class _Writer(KVWriter):
    """Sends SB3's figures to the driver's log."""

    log = Log()

    def write(
        self, key_values: dict[str, Any], key_excluded: dict[str, Any], step: int = 0
    ) -> None:
        shown = (key for key in key_values if "tensorboard" not in key_excluded[key])
        self.log.scalars({key: key_values[key] for key in shown}, step)
