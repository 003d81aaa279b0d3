"""Callbacks for any SB3 algorithm that trains a `TranslationPolicy`."""

import logging
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from agents.base import SentenceAgent
from nmt_env.rewards.learned import LearnedReward
from nmt_env.rewards.refit import Episodes, Refit, sample_episodes
from nmt_env.task import Task
from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.models.hardware import mixed_precision
from nmt_env.toolkit.models.network import Network
from nmt_env.toolkit.search.translation import translate
from nmt_env.toolkit.text.corpus import Pair, sides
from nmt_env.toolkit.training import ranks
from nmt_env.toolkit.training.logs import code_block
from nmt_env.toolkit.training.selection import Best, DevSet, Evaluation

logger = logging.getLogger(__name__)

REFIT_SAMPLES = 3  # for each held-out source
DOUBT = 2.0  # standard errors by which a policy must beat its start on dev
HACKING_CHRF = 2.0  # a fall below the start, in chrF, that noise does not explain


class Periodic(BaseCallback):
    """Acts `times` times, evenly through `learn`, between an update and the next rollout."""

    def __init__(self, times: int) -> None:
        super().__init__()
        self.times, self.done = times, 0
        self.progress: float | None = None  # set it to override the share of time steps done

    @property
    def network(self) -> Network:
        return self.model.policy.network  # type: ignore[return-value]

    @property
    def task(self) -> Task:
        return self.training_env.get_attr("task", [0])[0]

    def act(self) -> None:
        raise NotImplementedError

    def _on_rollout_start(self) -> None:
        progress = self.progress
        if progress is None:
            progress = self.model.num_timesteps / max(1, self.model._total_timesteps)
        if self.done <= progress * self.times and self.done < self.times:
            self.done = int(progress * self.times) + 1
            self.act()

    def _on_step(self) -> bool:
        return True


class DevCallback(Periodic):
    """Judges greedy translations of the dev set, and ends with the policy at its best.

    The untrained policy counts, and only a gain beyond dev's noise replaces it. Training stops if,
    twice running, the reward stands above its start while chrF has fallen: the policy has then
    found a fault in the reward.
    """

    def __init__(self, dev: Sequence[tuple[str, str]], times: int = 8) -> None:
        super().__init__(times)
        self.best = Best()
        self.first_outputs: list[str] = []
        self.strikes = 0
        self._pairs = [Pair(*pair) for pair in dev]

    @property
    def stopped(self) -> bool:
        return self.strikes >= 2

    def act(self) -> None:
        evaluation, outputs, first_reward = ranks.from_writer(self._evaluate)
        self.first_outputs = self.first_outputs or outputs
        self.best.offer(self.network, evaluation, self.model.num_timesteps)
        scores, first_chrf = evaluation.scores, self.best.history[0]["chrf"]
        for name, value in scores.items():
            self.logger.record(f"dev/{name}", value)
        samples = code_block(evaluation.samples)
        self.logger.record("dev/samples", samples, exclude=("stdout", "log", "csv", "json"))
        self.logger.dump(self.model.num_timesteps)
        hacked = scores["reward"] > first_reward and scores["chrf"] < first_chrf - HACKING_CHRF
        self.strikes = self.strikes + 1 if hacked else 0
        if self.stopped:
            logger.warning(
                "stopping: the reward rose from %.2f to %.2f while dev chrF fell from %.1f to "
                "%.1f, so the policy is exploiting the reward. The best policy on dev is kept",
                *(first_reward, scores["reward"], first_chrf, scores["chrf"]),
            )

    def _init_callback(self) -> None:
        self._dev = DevSet(self.network, self._pairs)

    def _on_step(self) -> bool:
        return not self.stopped

    def _on_training_end(self) -> None:
        if not self.stopped:
            self.act()
        self.best.restore(self.network)
        if self.best.step == self.best.history[0]["step"]:
            logger.warning("no policy clearly beat the start on dev, so the start is kept")

    def _evaluate(self) -> tuple[Evaluation, list[str], float]:
        with mixed_precision(self.network.device):
            outputs = translate(self.network, self._dev.sources, beam=1)
            evaluation = self._dev.judge(outputs)
            if self.first_outputs:
                doubt = DOUBT * self._dev.standard_error(self.first_outputs, outputs)
                evaluation = evaluation._replace(merit=evaluation.merit - doubt)
            evaluation.scores["reward"] = self._reward(outputs)
            # Refitting moves the reward's scale, so the start is scored again with today's.
            return evaluation, outputs, self._reward(self.first_outputs or outputs)

    def _reward(self, outputs: list[str]) -> float:
        task, dev = self.task, self._dev
        rows = zip(dev.sources, dev.references, dev.examples, outputs, strict=True)
        kept = [row for row in rows if len(row[2][0]) <= task.max_length][:300]
        sentences = [task.sentence(source, reference) for source, reference, _, _ in kept]
        paths = task.vocabulary.encode([output for *_, output in kept])
        return float(np.mean([sum(row) for row in task.score_episodes(sentences, paths)] or [0.0]))


class RefitCallback(Periodic):
    """Hands the policy's episodes on held-out `pairs` to `refit`, and has the environment pay the
    weights that come back. Between refits the reward is frozen.

    Args:
        repeats: refits in a row, for an agent whose outputs follow the weights without training.
    """

    def __init__(
        self, refit: Refit, pairs: Sequence[Pair], times: int = 8, repeats: int = 1
    ) -> None:
        super().__init__(times)
        self._refit, self._pairs, self._repeats = refit, pairs, repeats

    def act(self) -> None:
        if not isinstance(self.task.reward, LearnedReward):
            raise InputError("only a learned reward can be refitted")
        weights = dict(self.task.reward.weights)
        for _ in range(self._repeats):
            weights = ranks.from_writer(partial(self._refitted, weights))
            self.pay(weights)
        for name, value in weights.items():
            self.logger.record(f"weights/{name}", value)

    def pay(self, weights: dict[str, Any]) -> None:
        for task in set(self.training_env.get_attr("task")):
            task.set_weights(weights)

    def _refitted(self, weights: dict[str, float]) -> dict[str, float]:
        return dict(self._refit(self._episodes(), weights))

    def _episodes(self) -> list[Episodes]:
        network, (sources, _) = self.network, sides(self._pairs)
        scorer = network.scorer(self.model.policy.temperature)  # type: ignore[arg-type]
        ranks.reseed(self.model.seed or 0, self.model.num_timesteps)
        drawn = sample_episodes(scorer, self._pairs, REFIT_SAMPLES, self.task.max_length)
        with mixed_precision(network.device):
            if isinstance(self.model, SentenceAgent):
                outputs = self.model.outputs(sources)
            else:
                outputs = translate(network, sources, beam=1)
        return [own._replace(output=text) for own, text in zip(drawn, outputs, strict=True)]
