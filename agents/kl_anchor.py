"""A KL anchor for stock SB3 algorithms."""

import copy

import numpy as np
import torch
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from agents.policy import TranslationPolicy
from nmt_env.toolkit.errors import InputError, require_at_least


class KLAnchor(VecEnvWrapper):
    """Pays r - beta T (log policy(a | s) - log anchor(a | s)), at the policy's temperature T.
    Each info's `kl` is that log-ratio.

    Wrap the environment, build the algorithm on it, then call `attach(algorithm.policy)`.
    """

    def __init__(self, venv: VecEnv, beta: float = 0.05) -> None:
        super().__init__(venv)
        require_at_least(0, beta=beta)
        self.beta = beta
        self._policies: list[TranslationPolicy] = []
        self._observation: VecEnvObs = {}
        self._kl = np.zeros(venv.num_envs, dtype=np.float32)

    def attach(self, policy: TranslationPolicy) -> None:
        """Anchor `policy` to its present weights."""
        self._policies = [policy, copy.deepcopy(policy)]

    def reset(self) -> VecEnvObs:
        self._observation = self.venv.reset()
        return self._observation

    @torch.no_grad()
    def step_async(self, actions: np.ndarray) -> None:
        if not self._policies:
            raise InputError("call attach(algorithm.policy) before stepping a KLAnchor")
        observation, _ = self._policies[0].obs_to_tensor(self._observation)  # type: ignore[arg-type]
        taken = torch.as_tensor(actions, device=self._policies[0].device)
        now, start = (p.get_distribution(observation).log_prob(taken) for p in self._policies)
        self._kl = (now - start).cpu().numpy()
        self.venv.step_async(actions)

    def step_wait(self) -> VecEnvStepReturn:
        self._observation, rewards, dones, infos = self.venv.step_wait()
        for info, kl in zip(infos, self._kl.tolist(), strict=True):
            info["kl"] = kl
        weight = self.beta * self._policies[0].temperature
        return self._observation, rewards - weight * self._kl, dones, infos
