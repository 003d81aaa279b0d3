"""What `run` will do: each stage's settings, with every default filled in. It imports no torch."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from agents.config import AgentConfig, TrainingConfig
from irl.config import RewardConfig
from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.settings import Settings, setting
from nmt_env.toolkit.text.corpus import SYNTHETIC, Corpus
from nmt_env.toolkit.training.config import PretrainConfig, default_vocabulary_size

# On real text, in units of start/'s epochs. A policy gains only what the reward knows and the
# anchor does not, so the judges train on too, beside the anchor.
ANCHOR_EPOCHS, JUDGE_EPOCHS = 3, 2
LEAST_DEV, LEAST_HELD_OUT = 100, 300  # pairs, when starting from a pretrained model


@dataclass(frozen=True, kw_only=True)
class AnchorConfig(Settings):
    epochs: float | None = setting(
        None, "more passes before the agent, or with --model a second fine-tuning; 0 skips", least=0
    )


@dataclass(frozen=True, kw_only=True)
class PolishConfig(Settings):
    epochs: float | None = setting(
        None, "from scratch: passes of GRPO after the agent; 0 skips", least=0
    )


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The agent begins from anchor/, or from start/ if there is none.

    With a `polish` it writes searched/, from which GRPO trains policy/.
    """

    pretraining: PretrainConfig | None = None  # of base/; with a pretrained model there is none
    start: PretrainConfig
    anchor: PretrainConfig | None = None
    reward: RewardConfig
    training: TrainingConfig
    agent: AgentConfig
    polish: TrainingConfig | None = None
    model: str | None = None  # the pretrained translator
    reverse: str | None = None  # a translator in the other direction
    encoder: str | None = None
    features: tuple[str, ...] = ()

    @property
    def anchor_name(self) -> str:
        return "anchor" if self.anchor else "start"

    @property
    def agents(self) -> dict[str, tuple[str, TrainingConfig, AgentConfig]]:
        """Each agent's folder, in order: the folder that it begins from, and its settings."""
        first = (self.anchor_name, self.training, self.agent)
        if not self.polish:
            return {"policy": first}
        return {"searched": first, "policy": ("searched", self.polish, AgentConfig())}

    def settings(self) -> dict[str, Any]:
        return asdict(self)


def from_scratch(plan: Plan, anchor: AnchorConfig, corpus: Corpus) -> Plan:
    """Resolve a plan that has no pretrained model."""
    seed, size = plan.training.seed, plan.start.vocabulary_size or default_vocabulary_size(corpus)
    base = replace(plan.pretraining or plan.start, architecture="recurrent", seed=seed)
    start = replace(plan.start, architecture="transformer", seed=(seed + 1) % 2**32)
    base, start = (replace(own, vocabulary_size=size).sized_for(corpus) for own in (base, start))
    assert start.epochs is not None and start.dropout is not None
    real = corpus.name != SYNTHETIC  # The built-in corpus's run is kept short.
    epochs = ANCHOR_EPOCHS * start.epochs * real if anchor.epochs is None else anchor.epochs
    longer = replace(  # Longer training needs more dropout.
        start,
        epochs=epochs,
        dropout=min(0.9, round(start.dropout + 0.1, 9)),
        learning_rate=0.75 * (start.learning_rate or 0),
        seed=(seed + 7) % 2**32,
    )
    reward = plan.reward
    if real and reward.judge_epochs is None:
        reward = replace(reward, judge_epochs=JUDGE_EPOCHS * start.epochs)
    return replace(
        plan,
        pretraining=base,
        start=start,
        anchor=longer if epochs else None,
        reward=reward.resolved(corpus),
        training=plan.training.resolved(len(corpus.mono or corpus.train)),
        agent=plan.agent.resolved(plan.training.family, True, corpus.batch_size),
    )


def with_polish(plan: Plan, polish: PolishConfig, corpus: Corpus) -> Plan:
    """By default GRPO follows MAPO on real text, for no more passes than it had.

    MAPO stays near its anchor. GRPO's weak KL term lets the policy take more from the reward.
    """
    first, epochs = plan.training, polish.epochs
    if epochs is None and first.algo == "mapo" and corpus.name != SYNTHETIC:
        usual = TrainingConfig(algo="grpo").resolved(len(corpus.mono or corpus.train))
        epochs = min(usual.epochs or 0, first.epochs or 0)
    return replace(plan, polish=replace(first, algo="grpo", epochs=epochs) if epochs else None)


def pairs_for_adapting(corpus: Corpus) -> Corpus:
    """Pairs that were set aside go back into training if they are too few to trust:
    cross-validation then does their work."""
    if not corpus.dev_given and len(corpus.dev) < LEAST_DEV:
        return corpus.rejoined()
    if len(corpus.held_out) < LEAST_HELD_OUT:
        return replace(corpus, train=corpus.train + corpus.held_out, held_out=[])
    return corpus


def from_pretrained(plan: Plan, anchor: AnchorConfig, corpus: Corpus) -> tuple[Plan, Corpus]:
    """Resolve a plan that has a pretrained model."""
    corpus = pairs_for_adapting(corpus)
    training = replace(plan.training, keep_last=plan.training.keep_last or not corpus.dev)
    sources = len(corpus.mono or corpus.train)
    start = plan.start.for_fine_tuning(corpus)
    epochs = start.epochs if anchor.epochs is None else anchor.epochs
    second = replace(start, epochs=epochs, seed=(start.seed + 7) % 2**32)
    return replace(
        plan,
        start=start,
        anchor=second if epochs and corpus.dev else None,  # Only dev can vouch for an average.
        reward=replace(plan.reward, judges=()).resolved(corpus),
        training=training.resolved(sources, built_in=False),
        agent=plan.agent.resolved(training.family, built_in=False, sources=sources),
    ), corpus


def saved_settings(path: Path) -> Mapping[str, Any]:
    """The `settings` of an earlier run's `results.json`, or of the one in a run's folder."""
    path = path / "results.json" if path.is_dir() else path
    try:
        return dict(json.loads(path.read_bytes())["settings"])
    except ValueError, LookupError, TypeError, RecursionError:
        raise InputError(f"{path} is not the results.json of a run") from None
