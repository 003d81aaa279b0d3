"""An encoder-decoder as an SB3 policy."""

from pathlib import Path
from typing import Any, Self

import torch
from gymnasium import spaces
from sb3_contrib.common.maskable.distributions import MaskableDistribution
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor, nn

from agents.observations import Follower, Observed, states
from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.models.folder import load_network, save_network
from nmt_env.toolkit.models.network import BANNED_LOGIT
from nmt_env.toolkit.search.sampling import draw
from nmt_env.toolkit.search.translation import translate


class TokenDistribution(MaskableDistribution):
    """A categorical distribution that samples in one pass over the vocabulary."""

    def __init__(self, log_probs: Tensor) -> None:
        super().__init__()
        self.log_probs = log_probs  # (N, V)

    def apply_masking(self, masks: Any) -> None:
        if masks is not None:
            allowed = torch.as_tensor(masks, device=self.log_probs.device).bool()
            banned = ~allowed.view(self.log_probs.shape)
            self.log_probs = self.log_probs.masked_fill(banned, 100 * BANNED_LOGIT).log_softmax(-1)

    def log_prob(self, actions: Tensor) -> Tensor:
        return self.log_probs.gather(1, actions.long().view(-1, 1))[:, 0]

    def entropy(self) -> Tensor:
        return -(self.log_probs.exp() * self.log_probs).sum(-1)

    def sample(self) -> Tensor:
        return draw(self.log_probs.detach().exp())[:, 0]

    def mode(self) -> Tensor:
        return self.log_probs.argmax(-1)

    def proba_distribution_net(self, latent_dim: int, action_dim: int) -> nn.Module:
        return nn.Linear(latent_dim, action_dim)

    def proba_distribution(self, logits: Tensor) -> Self:
        self.log_probs = logits.log_softmax(-1)
        return self

    def actions_from_params(self, logits: Tensor, deterministic: bool = False) -> Tensor:
        return self.proba_distribution(logits).get_actions(deterministic)

    def log_prob_from_params(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        actions = self.actions_from_params(logits)
        return actions, self.log_prob(actions)


def _located(model: str, space: spaces.Space) -> str:
    """A folder's absolute path. SB3's files keep the space, so noting it there lets `load` find
    the folder from any directory."""
    folders = getattr(space, "folders", {})
    if model in folders and Path(folders[model]).exists():
        return folders[model]
    if Path(model).exists():
        space.folders = folders = {**folders, model: str(Path(model).resolve())}  # type: ignore[attr-defined]
    return folders.get(model, model)


class TranslationPolicy(MaskableActorCriticPolicy):
    """Serves PPO, A2C, MaskablePPO and this package's agents.

    Dropout stays off, so that the PPO ratio is 1 before an update. The value head reads the
    decoder's state without changing it, so that fitting values cannot damage the translator.

    Args:
        model: the MODEL to start from. By default, the one behind the environment's actions.
        temperature: divides the logits.
    """

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Schedule,
        model: str | Path | None = None,
        temperature: float = 1.0,
        use_sde: bool = False,
        optimizer_class: type[torch.optim.Optimizer] = torch.optim.Adam,
        optimizer_kwargs: dict[str, Any] | None = None,
    ) -> None:
        # The actor-critic constructor would build networks of its own, and reinitialise ours.
        BasePolicy.__init__(
            self,
            observation_space,
            action_space,
            optimizer_class=optimizer_class,
            optimizer_kwargs=optimizer_kwargs,
        )
        model = model or getattr(observation_space, "model", None)
        if model is None:
            raise InputError('the environment names no model: pass policy_kwargs={"model": ...}')
        if use_sde or not temperature > 0:
            raise InputError("TranslationPolicy needs a positive temperature, and no use_sde")
        self.model, self.temperature = _located(str(model), observation_space), temperature
        self.network = load_network(self.model, getattr(observation_space, "pair", None))
        own = self.network.vocabulary.fingerprint
        if getattr(observation_space, "fingerprint", own) != own:
            raise InputError(
                f"{model} has other tokens than the environment's actions: "
                f"make the environment with vocabulary={str(model)!r}"
            )
        self._follower = Follower(self.network)
        self.value_net = nn.Linear(self.network.width, 1)
        for parameter in self.value_net.parameters():
            nn.init.zeros_(parameter)
        options = {"lr": lr_schedule(1), **self.optimizer_kwargs}
        self.optimizer = optimizer_class(self.parameters(), **options)

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    def values(self, hidden: Tensor) -> Tensor:
        """(..., D) -> (..., 1)."""
        return self.value_net(hidden.detach().float())

    def forward(
        self, obs: Any, deterministic: bool = False, action_masks: Any = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        distribution, values = self._read(obs, action_masks)
        actions = distribution.get_actions(deterministic)
        return actions, values, distribution.log_prob(actions)

    def evaluate_actions(
        self, obs: Any, actions: Tensor, action_masks: Any = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        distribution, values = self._read(obs, action_masks)
        return values, distribution.log_prob(actions), distribution.entropy()

    def get_distribution(self, obs: Any, action_masks: Any = None) -> TokenDistribution:
        return self._read(obs, action_masks)[0]

    def predict_values(self, obs: Any) -> Tensor:
        return self.values(states(self.network, Observed.of(obs)))

    def translate(self, sources: list[str], beam: int = 1) -> list[str]:
        return translate(self.network, sources, beam)

    def save_folder(self, folder: str | Path) -> None:
        """Write a model folder: unlike SB3's own files, it is safe to share."""
        save_network(self.network, folder)

    def _read(self, obs: dict[str, Tensor], masks: Any) -> tuple[TokenDistribution, Tensor]:
        observed, follows = Observed.of(obs), self.network.rows_may_differ
        if follows and not torch.is_grad_enabled():
            hidden = self._follower.states(observed)
        else:
            hidden = states(self.network, observed)
        distribution = TokenDistribution(self.network.log_probs(hidden, self.temperature))
        distribution.apply_masking(masks)
        return distribution, self.values(hidden)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return {
            "observation_space": self.observation_space,
            "action_space": self.action_space,
            "lr_schedule": self._dummy_schedule,
            "model": self.model,
            "temperature": self.temperature,
        }
