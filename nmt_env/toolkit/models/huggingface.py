"""Hugging Face encoder-decoders behind the `Network` interface.

The decoders are stepped here, on the model's own modules. Transformers' cache would copy the
encoder's memory for each path of a beam, and reorder it at every step.
"""

import re
from abc import abstractmethod
from itertools import zip_longest
from pathlib import Path
from types import MethodType
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from nmt_env.toolkit.errors import InputError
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
from nmt_env.toolkit.models.folder import HUGGING_FACE
from nmt_env.toolkit.models.hardware import compute_dtype
from nmt_env.toolkit.models.hf_vocabulary import HuggingFaceVocabulary
from nmt_env.toolkit.models.network import Network, State
from nmt_env.toolkit.text.corpus import parse_pair

Projections = tuple[nn.Module, nn.Module, nn.Module, nn.Module]  # query, key, value, output


class HuggingFaceNetwork(Network):
    reads_places = True
    vocabulary: HuggingFaceVocabulary
    model: Any
    heads: int
    scale: float  # of the attention scores

    def __init__(self, model: Any, tokenizer: Any, languages: tuple[str, str]) -> None:
        vocabulary = HuggingFaceVocabulary(tokenizer, model.config, languages)
        super().__init__(vocabulary, languages, vocabulary.prompt[-1])
        self.model = model
        for module in model.modules():
            if type(module) is nn.Linear:
                module.forward = MethodType(_fast_linear, module)  # type: ignore[method-assign]
        self.eval()

    def encode(self, source: Tensor, valid: Tensor) -> State:
        encoded = self._encode(source, valid)
        memory = [padding_bias(valid, compute_dtype(encoded))]
        for _, key, value, _ in self._cross_attentions():
            memory += [
                attention_operand(split_heads(part(encoded), self.heads)) for part in (key, value)
            ]
        return State(memory)

    def decode(self, state: State, inputs: Tensor) -> tuple[Tensor, State]:
        ids = inputs.flatten(0, 1)
        if state.length == 0 and len(self.vocabulary.prompt) > 1:
            ids = torch.cat(
                [ids.new_tensor(self.vocabulary.prompt[:-1]).expand(len(ids), -1), ids], 1
            )
        cache: list[Tensor] = []
        hidden = self._decode(ids, state, cache)[:, -inputs.shape[-1] :]
        return hidden.reshape(*inputs.shape, -1), State(
            state.memory, cache, state.length + ids.shape[1]
        )

    def output_layer(self) -> tuple[Tensor, Tensor | None]:
        bias = getattr(self.model, "final_logits_bias", None)
        return self.model.lm_head.weight, None if bias is None else bias[0]

    def save_weights(self, folder: Path) -> dict[str, Any]:
        self.model.save_pretrained(folder / HUGGING_FACE)
        return {"architecture": HUGGING_FACE}

    def _encode(self, source: Tensor, valid: Tensor) -> Tensor:
        return self.model.get_encoder()(input_ids=source, attention_mask=valid.long())[0]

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


class T5Network(HuggingFaceNetwork):
    def __init__(self, model: Any, tokenizer: Any, languages: tuple[str, str]) -> None:
        super().__init__(model, tokenizer, languages)
        self.heads, self.scale, self.dropout_rate = (
            model.config.num_heads,
            1.0,
            model.config.dropout_rate,
        )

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
        x = self.drop(decoder.final_layer_norm(x))
        scaled = getattr(self.model.config, "scale_decoder_outputs", False)
        return x * x.shape[-1] ** -0.5 if scaled else x

    @staticmethod
    def _parts(attention: Any) -> Projections:
        return attention.q, attention.k, attention.v, attention.o


class BartNetwork(HuggingFaceNetwork):
    """Marian normalises after each block. M2M100, NLLB and mBART normalise before."""

    def __init__(self, model: Any, tokenizer: Any, languages: tuple[str, str]) -> None:
        super().__init__(model, tokenizer, languages)
        config = model.config
        self.heads, self.dropout_rate = config.decoder_attention_heads, config.dropout
        self.scale = (config.d_model // self.heads) ** -0.5
        if config.model_type == "marian":  # It never saves its positions, so they must not train.
            for table in (model.get_encoder().embed_positions, model.get_decoder().embed_positions):
                table.register_buffer("weight", table._parameters.pop("weight").data)
            # It starts from PAD's embedding, which is zero and which CTranslate2 takes to be zero.
            start = [config.pad_token_id]
            model.lm_head.weight.register_hook(
                lambda grad: grad.index_fill(0, torch.tensor(start, device=grad.device), 0)
            )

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


FAMILIES: dict[str, type[T5Network] | type[BartNetwork]] = {
    "t5": T5Network,
    "marian": BartNetwork,
    "m2m_100": BartNetwork,
    "mbart": BartNetwork,
}


def load_pretrained(name: str, pair: str | None) -> HuggingFaceNetwork:
    """From safetensors only, and without remote code. An OPUS-MT name gives its own pair."""
    if pair is None and (named := re.search(r"opus-mt-([a-z]+-[a-z]+)$", name)):
        pair = named[1]
    transformers.logging.disable_progress_bar()
    safe: dict[str, Any] = {"trust_remote_code": False}
    try:
        config = transformers.AutoConfig.from_pretrained(name, **safe)
        if config.model_type not in FAMILIES:
            raise InputError(
                f"{name} is a {config.model_type} model, not one of {', '.join(FAMILIES)}"
            )
        if pair is None:
            raise InputError(f"a language pair, such as en-de, is needed to use {name}")
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, **safe)
        model = transformers.AutoModelForSeq2SeqLM.from_pretrained(
            name, dtype=torch.float32, use_safetensors=True, **safe
        )
    except InputError:
        raise
    except Exception as error:  # The hub, the tokenizers and safetensors each have their own.
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"cannot load {name} as a folder or a Hugging Face model: {cause}"
        ) from None
    return FAMILIES[config.model_type](model, tokenizer, parse_pair(pair))


def _fast_linear(module: nn.Linear, x: Tensor) -> Tensor:
    return linear(x, module.weight, module.bias)
