"""The settings of the agents, and their defaults. Importing this does not import torch."""

from dataclasses import dataclass, replace
from typing import Self

from nmt_env.toolkit.errors import MAX_BEAM
from nmt_env.toolkit.settings import Settings, setting

# Each algorithm's family, which decides its defaults.
FAMILIES = {
    "mapo": "search",
    "expert-iteration": "search",
    **dict.fromkeys(("rloo", "grpo", "a2c", "ppo", "mrt"), "sampling"),
    **dict.fromkeys(("sb3-ppo", "sb3-a2c", "sb3-maskable-ppo"), "stock"),
}
# At 1, label smoothing puts a stray token in most samples, and the updates go to removing those.
TEMPERATURE = 0.7
SAMPLED_SOURCES = 30_000  # the most that a sampling agent visits by default
PRETRAINED_SOURCES = 4000  # and a searching one on a pretrained model


@dataclass(frozen=True, kw_only=True)
class AgentConfig(Settings):
    """A setting left as None takes its default from `DEFAULTS`."""

    learning_rate: float | None = setting(None, "peak learning rate", least=0)
    batch_size: int | None = setting(None, "sources in an update", least=1)
    candidates: int | None = setting(
        None, "samples for each source, or the beam's width", least=1, most=MAX_BEAM
    )
    kl: float | None = setting(None, "beta: the weight of the KL from the anchor", least=0)
    references: float | None = setting(None, "weight of the references; 0 uses none", least=0)
    dropout: float = setting(0.1, "on references and remembered paths", least=0, most=0.9)
    memory_floor: float = setting(
        0.9, "MAPO: the least weight of the remembered path", least=0, most=1
    )
    explore: float = setting(0.1, "MAPO: share of sources sampled afresh", least=0.001, most=1)
    advantage_clip: float = setting(2.0, "MAPO: the largest advantage", least=1e-6)
    update_epochs: int = setting(2, "PPO: passes over a rollout", least=1)
    clip_range: float = setting(0.2, "PPO: how far the probability ratio may move", least=0)
    gae_lambda: float = setting(1.0, "A2C and PPO: lambda of the advantages", least=0, most=1)
    sharpness: float = setting(0.05, "minimum risk: alpha", least=0)

    def resolved(
        self, family: str, built_in: bool, batch_size: int | None = None, sources: int = 0
    ) -> Self:
        """With no setting left open.

        Args:
            built_in: whether the anchor is one of our networks, and not a Hugging Face model.
            batch_size: what suits the corpus. A built-in network's searching agents follow it.
            sources: how many there are to train on. A pretrained model's batches follow that.
        """
        if family == "search" and not built_in:
            return self.filled(replace(PRETRAINED_SEARCH, batch_size=32 if sources < 3000 else 64))
        own = self.batch_size or (batch_size if family == "search" else None)
        return replace(self, batch_size=own).filled(DEFAULTS[family])


DEFAULTS = {
    "search": AgentConfig(learning_rate=3e-3, batch_size=160, candidates=4, kl=1.2, references=1),
    "sampling": AgentConfig(learning_rate=2e-4, batch_size=32, candidates=4, kl=0.05, references=0),
    "stock": AgentConfig(learning_rate=2e-5, batch_size=16, candidates=1, kl=0.05, references=0),
}
# Its reward already holds the anchor's log-probability, so the KL term can be weak.
PRETRAINED_SEARCH = replace(DEFAULTS["search"], learning_rate=1e-3, kl=0.2)


@dataclass(frozen=True, kw_only=True)
class TrainingConfig(Settings):
    """One training run, from the anchor to the policy that is best on dev."""

    algo: str = setting("mapo", "the agent", choices=tuple(FAMILIES))
    epochs: float | None = setting(None, "passes over the sources", least=0)
    minutes: float | None = setting(None, "train for this long instead", least=0)
    temperature: float = setting(TEMPERATURE, "of the policy's samples", least=0.01)
    refits: int | None = setting(None, "times a learned reward is refitted; 0 freezes it", least=0)
    evaluations: int | None = setting(None, "times the policy is judged on dev", least=1)
    doubt: float | None = setting(
        None, "standard errors by which a policy must beat its anchor on dev", least=0
    )
    keep_last: bool = setting(False, "keep the last policy, not the best on dev")
    seed: int = setting(0, "random seed", least=0, most=2**32 - 1)

    @property
    def family(self) -> str:
        return FAMILIES[self.algo]

    def resolved(self, sources: int, built_in: bool = True) -> Self:
        """With no setting left open, for an environment with this many sources."""
        if self.family == "search" and not built_in:  # It learns fast, and each pass is dear.
            epochs = round(min(3.0, PRETRAINED_SOURCES / sources), 3)
            return self.filled(replace(self, epochs=epochs, refits=0, evaluations=3, doubt=0))
        epochs = {
            "search": min(5.0, max(2.0, 2.5 * (100_000 / sources) ** 0.3)),
            "sampling": min(2.0, SAMPLED_SOURCES / sources),
            "stock": min(1.0, SAMPLED_SOURCES / 4 / sources),
        }[self.family]
        # A refit voids all that has been searched, so the searching agents have one, at the start.
        refits = 1 if self.family == "search" else 8
        # The best of many noisy evaluations is often no gain at all: hence the doubt.
        return self.filled(
            replace(self, epochs=round(epochs, 3), refits=refits, evaluations=8, doubt=2)
        )
