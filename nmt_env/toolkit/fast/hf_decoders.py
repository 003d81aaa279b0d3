"""Hugging Face decoders, stepped here on the model's own modules.

Transformers' cache would copy the encoder's memory for each path of a beam, and reorder it at every
step. These classes rely on its internals, so `fastest` checks them against their plain parent.
"""

import logging
from abc import abstractmethod
from itertools import zip_longest
from typing import Any

import torch
from torch import Tensor, nn

from nmt_env.toolkit.fast.kernels import (
    append,
    attend,
    attend_source,
    attention_operand,
    causal_bias,
    linear,
    merge_heads,
    padding_bias,
    split_heads,
)
from nmt_env.toolkit.models.hardware import compute_dtype
from nmt_env.toolkit.models.hf_vocabulary import HuggingFaceVocabulary
from nmt_env.toolkit.models.huggingface import HuggingFaceNetwork
from nmt_env.toolkit.models.network import State

logger = logging.getLogger(__name__)

Projections = tuple[nn.Module, nn.Module, nn.Module, nn.Module]  # query, key, value, output


def fastest(plain: HuggingFaceNetwork) -> HuggingFaceNetwork:
    """The stepped twin of `plain`, on the same weights, if the two agree on a small example."""
    expected = _example_states(plain)
    try:
        kind = SteppedT5 if plain.model.config.model_type == "t5" else SteppedBart
        stepped = kind(plain.model, plain.vocabulary)
        if (_example_states(stepped) - expected).norm() <= 1e-3 * expected.norm():
            return stepped
    except AttributeError, LookupError, RuntimeError, TypeError, ValueError:
        pass
    logger.warning("this release of Transformers has other internals, so decoding will be slower")
    return plain


@torch.no_grad()
def _example_states(network: HuggingFaceNetwork) -> Tensor:
    """phi(s) for two sources of unequal length, after two tokens at once and then one more."""
    with torch.autocast(network.device.type, enabled=False):
        state = network.start(network.vocabulary.encode(["a", "a b c"], source=True))
        inputs = torch.tensor([[[network.bos, 5, 6]]] * 2, device=network.device)
        first, state = network.decode(state, inputs[..., :2])
        return torch.cat([first, network.decode(state, inputs[..., 2:])[0]], dim=2)


class SteppedNetwork(HuggingFaceNetwork):
    reads_places = True
    heads: int
    scale: float  # of the attention scores

    def __init__(self, model: Any, vocabulary: HuggingFaceVocabulary) -> None:
        super().__init__(model, vocabulary)
        for module in model.modules():
            if type(module) is nn.Linear:
                module.__class__ = _FastLinear

    def encode(self, source: Tensor, valid: Tensor) -> State:
        encoded = self._encode(source, valid)
        memory = [padding_bias(valid, compute_dtype(encoded))]
        for _, key, value, _ in self._cross_attentions():
            memory += [
                attention_operand(split_heads(part(encoded), self.heads)) for part in (key, value)
            ]
        return State(memory)

    @abstractmethod
    def _cross_attentions(self) -> list[Projections]: ...

    @abstractmethod
    def _decode(self, ids: Tensor, state: State, cache: list[Tensor]) -> Tensor:
        """(N, T) -> (N, T, D). Appends each layer's keys and values to `cache`."""

    def _attend_self(
        self,
        parts: Projections,
        x: Tensor,
        state: State,
        cache: list[Tensor],
        bias: Tensor | None,
    ) -> Tensor:
        q, k, v = (split_heads(part(x), self.heads) for part in parts[:3])
        past = zip_longest(state.cache[len(cache) : len(cache) + 2], (k, v))
        cache += [append(old, new, state.length) for old, new in past]
        k, v = (part[:, :, : state.length + x.shape[1]] for part in cache[-2:])
        bias = None if bias is None else bias.to(q.dtype)
        return self.drop(parts[3](merge_heads(attend(q, k, v, bias, self.scale))))

    def _attend_source(self, parts: Projections, x: Tensor, state: State, layer: int) -> Tensor:
        k, v = state.memory[1 + 2 * layer : 3 + 2 * layer]
        mixed = attend_source(parts[0](x), k, v, state.memory[0], self.scale, state.places)
        return self.drop(parts[3](mixed))


class SteppedT5(SteppedNetwork):
    def __init__(self, model: Any, vocabulary: HuggingFaceVocabulary) -> None:
        super().__init__(model, vocabulary)
        self.heads, self.scale = model.config.num_heads, 1.0

    def _encode(self, source: Tensor, valid: Tensor) -> Tensor:
        encoder, length = self.model.encoder, source.shape[1]
        x = self.drop(encoder.embed_tokens(source))
        bias = encoder.block[0].layer[0].SelfAttention.compute_bias(length, length)
        bias = bias + padding_bias(valid, bias.dtype)
        for own, feed_forward in (block.layer for block in encoder.block):
            x = x + self._attend_self(
                self._parts(own.SelfAttention), own.layer_norm(x), State([]), [], bias
            )
            x = feed_forward(x)
        return self.drop(encoder.final_layer_norm(x))

    def _cross_attentions(self) -> list[Projections]:
        return [self._parts(block.layer[1].EncDecAttention) for block in self.model.decoder.block]

    def _decode(self, ids: Tensor, state: State, cache: list[Tensor]) -> Tensor:
        decoder, new, past = self.model.decoder, ids.shape[1], state.length
        x = self.drop(decoder.embed_tokens(ids))
        first = decoder.block[0].layer[0].SelfAttention
        bias = first.compute_bias(new, past + new, past_seen_tokens=past)
        if (causal := causal_bias(new, past, bias)) is not None:
            bias = bias + causal
        for index, (own, cross, feed_forward) in enumerate(block.layer for block in decoder.block):
            parts = self._parts(own.SelfAttention)
            x = x + self._attend_self(parts, own.layer_norm(x), state, cache, bias)
            parts = self._parts(cross.EncDecAttention)
            x = feed_forward(x + self._attend_source(parts, cross.layer_norm(x), state, index))
        return self.drop(decoder.final_layer_norm(x))

    @staticmethod
    def _parts(attention: Any) -> Projections:
        return attention.q, attention.k, attention.v, attention.o


class SteppedBart(SteppedNetwork):
    """Marian normalises after each block. M2M100, NLLB and mBART normalise before."""

    def __init__(self, model: Any, vocabulary: HuggingFaceVocabulary) -> None:
        super().__init__(model, vocabulary)
        config = model.config
        self.heads = config.decoder_attention_heads
        self.scale = (config.d_model // self.heads) ** -0.5

    def _cross_attentions(self) -> list[Projections]:
        return [self._parts(layer.encoder_attn) for layer in self.model.get_decoder().layers]

    def _decode(self, ids: Tensor, state: State, cache: list[Tensor]) -> Tensor:
        decoder, before = self.model.get_decoder(), self.model.config.model_type != "marian"
        x = self.drop(self._embed(decoder, ids, state.length))
        bias = causal_bias(ids.shape[1], state.length, x)
        for index, layer in enumerate(decoder.layers):
            norms = (
                layer.self_attn_layer_norm,
                layer.encoder_attn_layer_norm,
                layer.final_layer_norm,
            )
            for block, norm in enumerate(norms):
                y = norm(x) if before else x
                if block == 0:
                    y = self._attend_self(self._parts(layer.self_attn), y, state, cache, bias)
                elif block == 1:
                    y = self._attend_source(self._parts(layer.encoder_attn), y, state, index)
                else:
                    y = self.drop(layer.fc2(layer.activation_fn(layer.fc1(y))))
                x = x + y if before else norm(x + y)
        return decoder.layer_norm(x) if before else x

    def _embed(self, decoder: Any, ids: Tensor, past: int) -> Tensor:
        x, family = decoder.embed_tokens(ids), self.model.config.model_type
        positions = decoder.embed_positions
        if family == "m2m_100":  # Given ids, it would not count a PAD inside the prefix.
            return x + positions(None, x, past)
        table = positions.weight[getattr(positions, "offset", 0) + past :][: ids.shape[1]]
        if family == "marian":
            return x * decoder.embed_scale + table
        return decoder.layernorm_embedding(x + table)

    @staticmethod
    def _parts(attention: Any) -> Projections:
        return attention.q_proj, attention.k_proj, attention.v_proj, attention.out_proj


class _FastLinear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)
