"""The SB3 algorithm under every sentence-level agent."""

import copy
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import lru_cache
from typing import Any, ClassVar, Self

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback, CallbackList
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback
from stable_baselines3.common.vec_env import VecEnv

from agents.config import AgentConfig
from agents.policy import TranslationPolicy
from nmt_env.task import Sentence, Task
from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.models.builtin import BuiltinNetwork
from nmt_env.toolkit.search.translation import translate
from nmt_env.toolkit.text.corpus import Pair
from nmt_env.toolkit.training import ranks
from nmt_env.toolkit.training.examples import training_examples
from nmt_env.toolkit.training.logs import progress_bar as make_bar
from nmt_env.toolkit.training.optimiser import Optimiser, schedule


class SentenceAgent(OnPolicyAlgorithm):
    """Plays whole episodes in one call to the environment, and updates on whole sentences.

    A time step is one token, as elsewhere in SB3. Callbacks get one `on_step` for each rollout.

    Args:
        references: (source, translation) pairs to mix in, weighted by `config.references`.
    """

    defaults: ClassVar[AgentConfig]
    # If set, a built-in network trains on with its pretraining's optimiser, at this default rate.
    muon_rate: ClassVar[float | None] = None
    temperature: ClassVar[float] = 1.0  # unless `policy_kwargs` gives another
    policy: TranslationPolicy  # type: ignore[assignment]

    def __init__(
        self,
        policy: type[TranslationPolicy],
        env: GymEnv | str | None,
        config: AgentConfig | None = None,
        *,
        references: Sequence[tuple[str, str]] = (),
        policy_kwargs: dict[str, Any] | None = None,
        tensorboard_log: str | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: torch.device | str = "auto",
        _init_setup_model: bool = True,
    ) -> None:
        given = asdict(config or AgentConfig())
        self.config = replace(self.defaults, **{k: v for k, v in given.items() if v is not None})
        self._own_rate = given["learning_rate"] is not None
        self.references = list(references)
        self.stream = int(np.random.SeedSequence(seed).generate_state(1)[0])  # seeds every draw
        self.rollouts = 0
        self.progress: float | None = None  # set it to override the share of time steps done
        self.rate_factor = 1.0  # of the learning rate, for this rollout's updates
        super().__init__(
            policy,  # type: ignore[arg-type]
            env,  # type: ignore[arg-type]
            learning_rate=self.config.learning_rate or 0.0,
            n_steps=1,
            gamma=1.0,
            gae_lambda=self.config.gae_lambda,
            ent_coef=0.0,
            vf_coef=0.5,
            max_grad_norm=1.0,
            use_sde=False,
            sde_sample_freq=-1,
            tensorboard_log=tensorboard_log,
            policy_kwargs={"temperature": self.temperature, **(policy_kwargs or {})},
            verbose=verbose,
            seed=seed,
            device=device,
            supported_action_spaces=(spaces.Discrete,),
            _init_setup_model=_init_setup_model,
        )

    @property
    def task(self) -> Task:
        assert self.env is not None, "the agent needs an environment"
        return self.env.get_attr("task", [0])[0]

    @abstractmethod
    def play(self) -> list[tuple[float, int]]:
        """Collect this process's share of a rollout. Returns each episode's reward and length."""

    def outputs(self, sources: list[str]) -> list[str]:
        """The translations that training moves towards. Refitting matches their length."""
        return translate(self.policy.network, sources, beam=1)

    def training_state(self) -> dict[str, Any]:
        """What a checkpoint needs beside `get_parameters`."""
        return {"rollouts": self.rollouts}

    def load_training_state(self, state: dict[str, Any]) -> None:
        self.rollouts = state["rollouts"]

    def collect_rollouts(self, env: VecEnv, callback: BaseCallback, *_: Any, **__: Any) -> bool:
        callback.on_rollout_start()
        done = self.num_timesteps / self._total_timesteps
        self.rate_factor = schedule(done if self.progress is None else self.progress)
        ranks.reseed(self.stream, self.rollouts)
        episodes = [episode for share in ranks.gather(self.play()) for episode in share]
        self.rollouts += 1
        self.num_timesteps += sum(length for _, length in episodes)
        infos = [{"episode": {"r": reward, "l": length}} for reward, length in episodes]
        self._update_info_buffer(infos)
        callback.update_locals(locals())
        if not callback.on_step():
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
        if progress_bar:  # SB3's own bar counts `n_envs` tokens for each call.
            callback = CallbackList([self._init_callback(callback), _TokenBar()])
        name = tb_log_name or type(self).__name__
        super().learn(total_timesteps, callback, log_interval, name, reset_num_timesteps)
        self.dump_logs()  # SB3 logs before it trains, which would lose the last update.
        return self

    def _setup_model(self) -> None:
        self._setup_lr_schedule()
        self.set_random_seed(self.seed)
        arguments = (self.observation_space, self.action_space, self.lr_schedule)
        self.policy = self.policy_class(*arguments, **self.policy_kwargs).to(self.device)  # type: ignore[assignment]
        self.rollout_buffer = None  # type: ignore[assignment]
        network = self.policy.network
        self.anchor = copy.deepcopy(network, {id(network.vocabulary): network.vocabulary})
        network.dropout_rate = self.config.dropout
        built_in = isinstance(network, BuiltinNetwork)
        if not built_in:  # Most of a large vocabulary never occurs, and would only drift.
            network.output_layer()[0].requires_grad_(False)
        muon = self.muon_rate is not None and built_in
        if muon and not self._own_rate:
            self.config = replace(self.config, learning_rate=self.muon_rate)
        self.optimiser = Optimiser(
            self.policy,
            self.config.learning_rate or 0.0,
            muon=muon,
            weight_decay=0.1 if muon else 0.0,
            own_rates=[(parameter, 1e-2) for parameter in self.policy.value_net.parameters()],
        )
        # SB3's files store the pairs as plain lists.
        mixed = [Pair(*pair) for pair in self.references] if self.config.references else []
        self.examples = training_examples(network.vocabulary, mixed) if mixed else []

    def _source_indices(self, count: int, draw: int) -> list[int]:
        """Run number `draw` of `count` sources. Each pass over them has an order of its own."""
        if not (size := len(self.task)):
            raise InputError("the environment has no sentences: make it with data=")
        places = (divmod(place, size) for place in range(draw * count, (draw + 1) * count))
        return [int(_permutation(self.stream, epoch, size)[place]) for epoch, place in places]

    def _sentences(self, indices: Sequence[int]) -> list[Sentence]:
        task = self.task
        return [task[index] for index in indices]

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        return ["policy", "anchor", "optimiser"], []

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "examples", "rollout"]


@lru_cache(maxsize=2)
def _permutation(seed: int, epoch: int, size: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(size)


class _TokenBar(BaseCallback):
    def _on_training_start(self) -> None:
        self._bar = make_bar("learning", total=self.locals["total_timesteps"], unit="tokens")

    def _on_step(self) -> bool:
        self._bar.update(min(self.num_timesteps, self.locals["total_timesteps"]) - self._bar.n)
        return True

    def _on_training_end(self) -> None:
        self._bar.close()
