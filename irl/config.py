"""The settings of reward learning. Importing this does not import torch."""

from dataclasses import dataclass, replace

from nmt_env.rewards.features import JUDGES
from nmt_env.toolkit.errors import MAX_BEAM, InputError
from nmt_env.toolkit.settings import Settings, setting
from nmt_env.toolkit.text.corpus import Corpus
from nmt_env.toolkit.training.config import PretrainConfig

UPDATES = 300  # of pretrained step scores


@dataclass(frozen=True, kw_only=True)
class RewardConfig(Settings):
    """Which of the methods learns the reward."""

    normalisation: str = setting("global", "of the loss", choices=("global", "local"))
    scores: str = setting(
        "residual", "log-probabilities plus offsets, or logits", choices=("residual", "raw")
    )
    train: str | None = setting(
        None,
        "what the gradient reaches: by default the features' weights alone, or everything if "
        "another option asks to train the step scores",
        choices=("weights", "last-layer", "full"),
    )
    from_scratch: bool = setting(False, "start from an untrained network")
    estimator: str | None = setting(
        None,
        "of Z for the step scores (default: early-update)",
        choices=("early-update", "max-violation", "nce", "exact"),
    )
    beam: int = setting(5, "paths kept, or noise samples drawn", least=1, most=MAX_BEAM)
    likelihood_weight: float = setting(1.0, "of the local loss, in full training", least=0)
    self_normalise: float = setting(
        0.0, "share of training spent first on making each log Z(s) zero", least=0, most=1
    )
    learning_rate: float | None = setting(
        None, "the network's: 5e-5, or 4e-3 from scratch", least=0
    )
    epochs: float | None = setting(
        None, f"of the step scores: by default {UPDATES} updates, or 8 epochs from scratch", least=0
    )
    minutes: float | None = setting(None, "train the step scores for this long instead", least=0)
    batch_size: int = setting(32, "sentences in an update", least=1)
    max_length: int | None = setting(None, "of a path; exact Z needs it", least=1)
    keep_last: bool = setting(False, "keep the last step scores, not the best on dev")
    judges: tuple[str, ...] = setting(
        tuple(JUDGES), "networks that score the finished text", choices=tuple(JUDGES)
    )
    judge_epochs: float | None = setting(None, "of each judge's training", least=0)
    seed: int = setting(0, "random seed", least=0, most=2**32 - 1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.from_scratch and self.train == "last-layer":
            raise InputError(
                "the last layer alone cannot train from scratch: it is linear in the features "
                "phi(s), and an untrained network's features say nothing about translation"
            )
        if self.train == "weights" and self._asks_for_steps:
            raise InputError(
                "train=weights leaves the step scores alone: give none of their options"
            )
        if self.estimator == "exact" and self.max_length is None:
            raise InputError("exact Z lists every path, so it needs max_length")

    @property
    def _asks_for_steps(self) -> bool:
        method = self.normalisation != "global" or self.scores != "residual" or self.estimator
        budget = self.epochs or self.minutes or self.learning_rate
        return bool(method or budget or self.from_scratch or self.self_normalise or self.keep_last)

    def resolved(self, corpus: Corpus) -> RewardConfig:
        """With a value for every setting that will be used."""
        judge = PretrainConfig(epochs=self.judge_epochs).sized_for(corpus)
        train = self.train or ("full" if self._asks_for_steps else "weights")
        config = replace(self, train=train, judge_epochs=judge.epochs)
        if train == "weights":
            return replace(config, epochs=0)
        epochs = 8 if self.from_scratch else min(2, UPDATES * self.batch_size / len(corpus.train))
        rate = 4e-3 if self.from_scratch else 5e-5
        return replace(
            config,
            estimator=self.estimator or "early-update",
            epochs=epochs if self.epochs is None else self.epochs,
            learning_rate=rate if self.learning_rate is None else self.learning_rate,
        )
