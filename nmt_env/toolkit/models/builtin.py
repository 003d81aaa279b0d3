"""The built-in networks: a recurrent attention model and a Transformer.

Both are stacks of pre-norm residual blocks with tied embeddings. They differ in what carries
information along a sentence: LSTMs, or self-attention.
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save
from torch import Tensor, nn

from nmt_env.toolkit.errors import InputError, require_at_least, require_choice
from nmt_env.toolkit.fast.kernels import padding_bias
from nmt_env.toolkit.models.hardware import compute_dtype
from nmt_env.toolkit.models.layers import (
    BidirectionalLSTM,
    CausalLSTM,
    CrossAttention,
    FeedForward,
    SelfAttention,
)
from nmt_env.toolkit.models.network import Network, State
from nmt_env.toolkit.text.vocabulary import SubwordVocabulary, Vocabulary

ARCHITECTURES = ("recurrent", "transformer")
WEIGHTS = "model.safetensors"

Dropout = Callable[[Tensor], Tensor]


@dataclass(frozen=True, kw_only=True)
class NetworkConfig:
    architecture: str
    width: int
    layers: int  # in the encoder, and again in the decoder
    heads: int = 4
    dropout: float = 0.2

    def __post_init__(self) -> None:
        require_choice("architecture", self.architecture, ARCHITECTURES)
        require_at_least(1, width=self.width, layers=self.layers, heads=self.heads)
        if self.width % (2 * self.heads):
            raise InputError(f"width must be a multiple of {2 * self.heads}, got {self.width}")
        if not 0 <= self.dropout < 1:
            raise InputError(f"dropout must be at least 0 and below 1, got {self.dropout}")

    @property
    def recurrent(self) -> bool:
        return self.architecture == "recurrent"


class _EncoderBlock(nn.Module):
    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        width = config.width
        self.mix = (
            BidirectionalLSTM(width) if config.recurrent else SelfAttention(width, config.heads)
        )
        self.feed_forward = FeedForward(width)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2))

    def forward(self, x: Tensor, valid: Tensor, bias: Tensor, drop: Dropout) -> Tensor:
        x = x + drop(self.mix(self.norms[0](x), valid, bias))
        return x + drop(self.feed_forward(self.norms[1](x)))


class _DecoderBlock(nn.Module):
    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        width = config.width
        self.mix = CausalLSTM(width) if config.recurrent else SelfAttention(width, config.heads)
        self.attention = CrossAttention(width, config.heads)
        self.feed_forward = FeedForward(width)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3))

    def forward(
        self, x: Tensor, state: State, layer: int, drop: Dropout
    ) -> tuple[Tensor, list[Tensor]]:
        own, (bias, *memory) = slice(2 * layer, 2 * layer + 2), state.memory
        mixed, cache = self.mix.step(self.norms[0](x), state.cache[own], _past(state))
        x = x + drop(mixed)
        x = x + drop(self.attention(self.norms[1](x), memory[own], bias, state.places))
        return x + drop(self.feed_forward(self.norms[2](x))), cache


class BuiltinNetwork(Network):
    reads_places = rows_may_differ = True

    def __init__(
        self, config: NetworkConfig, vocabulary: Vocabulary, languages: tuple[str, str]
    ) -> None:
        super().__init__(vocabulary, languages, SubwordVocabulary.bos)
        self.config, self.dropout_rate = config, config.dropout
        self.embedding = nn.Embedding(vocabulary.size, config.width)
        nn.init.normal_(self.embedding.weight, std=0.5 * config.width**-0.5)
        self.output_bias = nn.Parameter(torch.zeros(vocabulary.size))
        self.encoder = nn.ModuleList(_EncoderBlock(config) for _ in range(config.layers))
        self.decoder = nn.ModuleList(_DecoderBlock(config) for _ in range(config.layers))
        self.encoder_norm, self.decoder_norm = (nn.LayerNorm(config.width) for _ in range(2))
        self.eval()

    def encode(self, source: Tensor, valid: Tensor) -> State:
        x = self._embed(source, 0)
        bias = padding_bias(valid, x.dtype)
        for block in self.encoder:
            x = block(x, valid, bias, self.drop)
        x = self.encoder_norm(x)
        blocks: list[Any] = list(self.decoder)
        return State([bias, *(part for block in blocks for part in block.attention.remember(x))])

    def decode(self, state: State, inputs: Tensor) -> tuple[Tensor, State]:
        x = self._embed(inputs.flatten(0, 1), _past(state))  # (B * K, T, D)
        cache = []
        for index, block in enumerate(self.decoder):
            x, parts = block(x, state, index, self.drop)
            cache += parts
        hidden = self.decoder_norm(x).view(*inputs.shape, -1)
        return hidden, State(state.memory, cache, state.length + inputs.shape[-1])

    def output_layer(self) -> tuple[Tensor, Tensor | None]:
        return self.embedding.weight, self.output_bias

    def save_weights(self, folder: Path) -> dict[str, Any]:
        (folder / WEIGHTS).write_bytes(save(self.state_dict()))
        return asdict(self.config)

    def _embed(self, ids: Tensor, offset: int | Tensor) -> Tensor:
        width = self.config.width
        x = self.embedding(ids) * width**0.5
        if not self.config.recurrent:
            x = x + sinusoids(offset + torch.arange(ids.shape[1], device=x.device), width)
        return self.drop(x.to(compute_dtype(x)))


def _past(state: State) -> int | Tensor:
    """The positions decoded so far: one number, or (B, 1) where the rows differ."""
    return state.length if state.positions is None else state.positions[:, None]


def sinusoids(positions: Tensor, width: int) -> Tensor:
    """Position encodings (Vaswani et al., 2017): (..., T) -> (..., T, D)."""
    rates = 10_000 ** (torch.arange(width // 2, device=positions.device) * (-2 / width))
    angles = positions[..., None] * rates
    return torch.cat([angles.sin(), angles.cos()], dim=-1)
