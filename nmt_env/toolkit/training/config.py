"""The settings of likelihood training, and their defaults. Importing this does not import torch."""

from dataclasses import dataclass, replace
from typing import Self

from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.settings import Settings, setting
from nmt_env.toolkit.text.corpus import Corpus


@dataclass(frozen=True, kw_only=True)
class PretrainConfig(Settings):
    """A setting left as None follows the size of the corpus and the kind of model."""

    architecture: str = setting("recurrent", "the network", choices=("recurrent", "transformer"))
    width: int | None = setting(None, "hidden size, a multiple of 8", least=8, most=4096)
    layers: int | None = setting(None, "in the encoder, and in the decoder", least=1, most=48)
    dropout: float | None = setting(None, "dropout rate", least=0, most=0.9)
    vocabulary_size: int | None = setting(None, "subwords, at most", least=1, most=500_000)
    epochs: float | None = setting(None, "passes over the training pairs", least=0)
    minutes: float | None = setting(None, "train for this long instead", least=0)
    batch_size: int | None = setting(None, "sentences in an update", least=1)
    learning_rate: float | None = setting(None, "peak learning rate", least=0)
    seed: int = setting(0, "random seed", least=0, most=2**32 - 1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.width and self.width % 8:
            raise InputError(f"width must be a multiple of 8, got {self.width}")

    def sized_for(self, corpus: Corpus) -> Self:
        """With the defaults of a built-in network."""
        size = sum(len(pair.target.encode()) for pair in corpus.train)
        tier = sum(size > edge for edge in (300_000, 1_500_000, 10_000_000))
        recurrent, pairs = self.architecture == "recurrent", len(corpus.train)
        defaults = replace(
            self,
            width=((64, 192, 256, 384) if recurrent else (64, 128, 192, 320))[tier],
            layers=2 if recurrent else (3, 4, 4, 6)[tier],
            dropout=0.2,
            epochs=round(min(14, max(3, 8 * (28_000 / pairs) ** 0.4))),
            batch_size=corpus.batch_size,
            learning_rate=4e-3,
        )
        return self.filled(defaults)

    def for_fine_tuning(self, corpus: Corpus) -> Self:
        """With the defaults of a Hugging Face model."""
        pairs = len(corpus.train)
        epochs = round(min(6, max(1, 4 * (1000 / pairs) ** 0.4)))
        size = 16 if pairs < 3000 else 64
        defaults = replace(self, dropout=0.1, epochs=epochs, batch_size=size, learning_rate=3e-3)
        return self.filled(defaults)


def default_vocabulary_size(corpus: Corpus) -> int:
    """It grows with the root of the corpus, and leaves room for the alphabet."""
    alphabet = len(set("".join(text for pair in corpus.train for text in pair)))
    return max(min(16_000, 64 * round(len(corpus.train) ** 0.5 * 0.47)), 512 + 2 * alphabet)
