"""`run`'s anchor: the start, trained on by likelihood before the agent takes over.

Expert iteration learns the mode of anchor * exp(R / beta), so it gains twice from a better anchor:
as the policy's first weights, and as a part of its teacher. Importing this does not import torch.
"""

from dataclasses import dataclass, replace

from agents.config import TrainingConfig
from nmt_env.toolkit.settings import Settings, setting
from nmt_env.toolkit.text.corpus import SYNTHETIC, Corpus
from nmt_env.toolkit.training.config import PretrainConfig

ANCHOR_KL = 1.2  # expert iteration's beta: the anchor deserves twice the start's trust


@dataclass(frozen=True, kw_only=True)
class AnchorConfig(Settings):
    epochs: float | None = setting(
        None, "more passes for start/ before the agent; 0 skips them", least=0
    )

    def pretraining(
        self, start: PretrainConfig, training: TrainingConfig, corpus: Corpus
    ) -> PretrainConfig | None:
        """How to train on, or None for no anchor. Longer training needs more dropout."""
        epochs = self.epochs
        if epochs is None and training.algo == "expert-iteration" and corpus.name != SYNTHETIC:
            epochs = 3 * (start.sized_for(corpus).epochs or 0)
        if not epochs:
            return None
        return replace(
            start,
            epochs=epochs,
            dropout=min(0.9, round(start.dropout + 0.1, 9)),
            learning_rate=0.75 * start.learning_rate,
            seed=(start.seed + 6) % 2**32,
        )
