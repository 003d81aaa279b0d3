"""The settings of reward learning. Importing this does not import torch."""

from dataclasses import dataclass

from nmt_env.toolkit.errors import MAX_BEAM, InputError
from nmt_env.toolkit.settings import Settings, setting


@dataclass(frozen=True, kw_only=True)
class RewardConfig(Settings):
    """Which of the methods learns the reward."""

    normalisation: str = setting("global", "of the loss", choices=("global", "local"))
    scores: str = setting(
        "residual", "log-probabilities plus offsets, or logits", choices=("residual", "raw")
    )
    train: str = setting("full", "what the gradient reaches", choices=("full", "last-layer"))
    from_scratch: bool = setting(False, "start from an untrained network")
    estimator: str = setting(
        "early-update", "of Z", choices=("early-update", "max-violation", "nce", "exact")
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
        None, "by default 300 updates, or 8 epochs from scratch", least=0
    )
    minutes: float | None = setting(None, "train the step scores for this long instead", least=0)
    batch_size: int = setting(32, "sentences in an update", least=1)
    max_length: int | None = setting(None, "of a path; exact Z needs it", least=1)
    keep_last: bool = setting(False, "keep the last step scores, not the best on dev")
    judges: tuple[str, ...] = setting(
        ("adequacy", "right_to_left"),
        "networks that score the finished text",
        choices=("adequacy", "right_to_left"),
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
        if self.estimator == "exact" and self.max_length is None:
            raise InputError("exact Z lists every path, so it needs max_length")
