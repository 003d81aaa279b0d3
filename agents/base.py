"""The SB3 algorithm under every sentence-level agent."""

import copy
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, ClassVar, Self

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback, Schedule
from stable_baselines3.common.vec_env import VecEnv

from agents.config import TEMPERATURE, AgentConfig
from agents.experience import Episode, Experience
from agents.policy import TranslationPolicy
from nmt_env.task import Task
from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.models.builtin import BuiltinNetwork
from nmt_env.toolkit.models.hardware import default_device
from nmt_env.toolkit.search.translation import translate
from nmt_env.toolkit.text.corpus import Pair
from nmt_env.toolkit.text.segments import by_sentence
from nmt_env.toolkit.training import ranks
from nmt_env.toolkit.training.examples import training_examples
from nmt_env.toolkit.training.optimiser import Optimiser, schedule


class SentenceAgent(OnPolicyAlgorithm):
    """Plays whole episodes in its environment, and makes an update from each rollout.

    A time step is one token. As under PPO, callbacks get an `on_step` for each `n_envs` of them.

    Args:
        learning_rate: the peak of a warm-up and decay, or an SB3 schedule to use in their place.
        references: (source, translation) pairs to mix in, weighted by `config.references`.
    """

    family: ClassVar[str]  # whose defaults it takes: see agents.config
    policy: TranslationPolicy  # type: ignore[assignment]

    def __init__(
        self,
        policy: type[TranslationPolicy],
        env: GymEnv | str | None,
        config: AgentConfig | None = None,
        *,
        learning_rate: float | Schedule | None = None,
        references: Sequence[tuple[str, str]] = (),
        policy_kwargs: dict[str, Any] | None = None,
        tensorboard_log: str | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: torch.device | str = "auto",
        _init_setup_model: bool = True,
    ) -> None:
        self.config = config or AgentConfig()
        if learning_rate is not None and not callable(learning_rate):
            self.config = replace(self.config, learning_rate=learning_rate)
        self.references = list(references)
        entropy = np.random.randint(2**31) if seed is None else seed  # as `set_random_seed` left it
        self.stream = int(np.random.SeedSequence(entropy).generate_state(1)[0])  # seeds every draw
        self.rollouts = 0
        self.progress: float | None = None  # set it to override the share of time steps done
        self._unreported: list[tuple[float, dict[str, Any]]] = []  # each step's reward and info
        self._experience: Experience | None = None
        super().__init__(
            policy,  # type: ignore[arg-type]
            env,  # type: ignore[arg-type]
            learning_rate=learning_rate or 0.0,
            n_steps=1,
            gamma=1.0,
            gae_lambda=self.config.gae_lambda,
            ent_coef=0.0,
            vf_coef=0.5,
            max_grad_norm=1.0,
            use_sde=False,
            sde_sample_freq=-1,
            tensorboard_log=tensorboard_log,
            policy_kwargs={"temperature": TEMPERATURE, **(policy_kwargs or {})},
            verbose=verbose,
            seed=seed,
            device=default_device() if device == "auto" else device,
            supported_action_spaces=(spaces.Discrete,),
            _init_setup_model=_init_setup_model,
        )

    @abstractmethod
    def play(self) -> list[Episode]:
        """Collect this process's share of a rollout."""

    @property
    def experience(self) -> Experience:
        assert self.env is not None, "the agent needs an environment"
        if self._experience is None or self._experience.env is not self.env:
            self._experience = Experience(self.env)
        return self._experience

    @property
    def task(self) -> Task:
        return self.experience.task

    @property
    def kl_weight(self) -> float:
        """beta T. Tempering divides log-ratios by T, so this gives beta one meaning at every T."""
        return (self.config.kl or 0.0) * self.policy.temperature

    def rollouts_per_epoch(self) -> float:
        return len(self.task) / (self.config.batch_size or 1)

    def outputs(self, sources: list[str]) -> list[str]:
        """The translations that training moves towards. Refitting matches their length."""
        return translate(self.policy.network, sources, 1, strict=False)

    def training_state(self) -> dict[str, Any]:
        """What a checkpoint needs beside `get_parameters`."""
        return {"rollouts": self.rollouts, "unreported": self._unreported}

    def load_training_state(self, state: dict[str, Any]) -> None:
        self.rollouts, self._unreported = state["rollouts"], state["unreported"]

    def collect_rollouts(self, env: VecEnv, callback: BaseCallback, *_: Any, **__: Any) -> bool:
        callback.on_rollout_start()
        ranks.reseed(self.stream, self.rollouts)
        self._begun_at = self.num_timesteps / self._total_timesteps
        episodes = [episode for share in ranks.gather(self.play()) for episode in share]
        self.rollouts += 1
        if returns := [sum(episode.rewards) for episode in episodes]:
            self.logger.record("rollout/reward_std", float(np.std(returns)))
        if not self._report(episodes, callback):
            return False
        callback.on_rollout_end()
        return True

    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int = 1,
        tb_log_name: str | None = None,
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        name = tb_log_name or type(self).__name__
        super().learn(
            total_timesteps, callback, log_interval, name, reset_num_timesteps, progress_bar
        )
        self.dump_logs()  # SB3 logs before it trains, which would lose the last update.
        return self

    def apply_gradients(self) -> None:
        progress = self._begun_at if self.progress is None else self.progress
        factor = schedule(progress)
        if callable(self.learning_rate):
            factor = self.learning_rate(1 - progress) / (self.config.learning_rate or 1.0)
        for name, value in self.optimiser.step(factor).items():
            self.logger.record(f"train/{name}", value)

    def source_indices(self, count: int, draw: int) -> list[int]:
        """Run number `draw` of `count` sources. Each pass over them has an order of its own."""
        if not (size := len(self.task)):
            raise InputError("the environment has no sentences: make it with data=")
        places = (divmod(place, size) for place in range(draw * count, (draw + 1) * count))
        return [int(_permutation(self.stream, epoch, size)[place]) for epoch, place in places]

    def _report(self, episodes: list[Episode], callback: BaseCallback) -> bool:
        """Show callbacks the episodes' steps, `n_envs` at a time. The rest wait for more."""
        steps = self._unreported
        for _, paid in episodes:
            steps += [(reward, {}) for reward in paid[:-1]]
            steps.append((paid[-1], {"episode": {"r": sum(paid), "l": len(paid)}}))
        whole = len(steps) - len(steps) % self.n_envs
        self._unreported = steps[whole:]
        rewards = np.reshape([reward for reward, _ in steps[:whole]], (-1, self.n_envs))
        dones = np.reshape([bool(info) for _, info in steps[:whole]], (-1, self.n_envs))
        for row, start in enumerate(range(0, whole, self.n_envs)):
            infos = [info for _, info in steps[start : start + self.n_envs]]
            self.num_timesteps += self.n_envs
            self._update_info_buffer(infos, dones[row])
            callback.update_locals({"rewards": rewards[row], "dones": dones[row], "infos": infos})
            if not callback.on_step():
                return False
        return True

    def _setup_model(self) -> None:
        self._setup_lr_schedule()
        self.set_random_seed(self.seed)
        arguments = (self.observation_space, self.action_space, self.lr_schedule)
        self.policy = self.policy_class(*arguments, **self.policy_kwargs).to(self.device)  # type: ignore[assignment]
        self.rollout_buffer = None  # type: ignore[assignment]
        network = self.policy.network
        built_in = isinstance(network, BuiltinNetwork)
        self.config = self.config.resolved(self.family, built_in)
        self.anchor = copy.deepcopy(network, {id(network.vocabulary): network.vocabulary})
        self.anchor.requires_grad_(False)
        network.dropout_rate = self.config.dropout
        if not built_in:
            network.freeze_embeddings()
        muon = built_in and self.family == "search"  # as in its pretraining
        self.optimiser = Optimiser(
            self.policy,
            self.config.learning_rate or 0.0,
            muon=muon,
            weight_decay=0.1 if muon else 0.0,
            relative=not built_in,
            own_rates=[(parameter, 1e-2) for parameter in self.policy.value_net.parameters()],
        )
        # SB3's files store the pairs as plain lists.
        mixed = [Pair(*pair) for pair in self.references] if self.config.references else []
        mixed = mixed if built_in else by_sentence(mixed, network.languages)
        examples = training_examples(network.vocabulary, mixed) if mixed else []
        unspellable = set(network.vocabulary.banned)
        self.examples = [example for example in examples if unspellable.isdisjoint(example[1])]

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        return ["policy", "anchor", "optimiser"], []

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "examples", "rollout", "_experience"]


@lru_cache(maxsize=2)
def _permutation(seed: int, epoch: int, size: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(size)
