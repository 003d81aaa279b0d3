"""The settings of likelihood training. Importing this does not import torch."""

from dataclasses import dataclass, replace

from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.settings import Settings, setting
from nmt_env.toolkit.text.corpus import Corpus


@dataclass(frozen=True, kw_only=True)
class PretrainConfig(Settings):
    """A setting left as None follows the size of the corpus."""

    architecture: str = setting("recurrent", "the network", choices=("recurrent", "transformer"))
    width: int | None = setting(None, "hidden size, a multiple of 8", least=8, most=4096)
    layers: int | None = setting(None, "in the encoder, and in the decoder", least=1, most=48)
    dropout: float = setting(0.2, "dropout rate", least=0, most=0.9)
    vocabulary_size: int | None = setting(None, "subwords, at most", least=1, most=500_000)
    epochs: float | None = setting(None, "passes over the training pairs", least=0)
    minutes: float | None = setting(None, "train for this long instead", least=0)
    batch_size: int | None = setting(None, "sentences in an update", least=1)
    learning_rate: float = setting(4e-3, "peak learning rate", least=0)
    seed: int = setting(0, "random seed", least=0, most=2**32 - 1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.width and self.width % 8:
            raise InputError(f"width must be a multiple of 8, got {self.width}")

    def sized_for(self, corpus: Corpus) -> "PretrainConfig":
        size = sum(len(pair.target.encode()) for pair in corpus.train)
        tier = sum(size > edge for edge in (300_000, 1_500_000, 10_000_000))
        recurrent, pairs = self.architecture == "recurrent", len(corpus.train)
        epochs = round(min(14, max(3, 8 * (28_000 / pairs) ** 0.4)))
        return replace(
            self,
            width=self.width or ((64, 192, 256, 384) if recurrent else (64, 128, 192, 320))[tier],
            layers=self.layers or (2 if recurrent else (3, 4, 4, 6)[tier]),
            epochs=epochs if self.epochs is None else self.epochs,
            batch_size=self.batch_size or corpus.batch_size,
        )
