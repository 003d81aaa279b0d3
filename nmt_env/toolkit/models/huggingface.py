"""Hugging Face encoder-decoders behind the `Network` interface, by Transformers' public calls.

This plain form reads the whole prefix again at each step. `fast/hf_decoders.py` has the quick one.
"""

import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.models.folder import HUGGING_FACE
from nmt_env.toolkit.models.hf_vocabulary import HuggingFaceVocabulary
from nmt_env.toolkit.models.network import Network, State
from nmt_env.toolkit.text.verbatim import LETTER

logger = logging.getLogger(__name__)

LEARNABLE = 5  # lines: a rarer character is better carried through than learned
STRAY = 0.02  # the share of pairs that may be skipped rather than gain rare characters
MOST_SKIPPED = 0.1  # the share that may be skipped where a vocabulary cannot grow


class HuggingFaceNetwork(Network):
    vocabulary: HuggingFaceVocabulary
    model: Any
    pass_tokens = 512  # A whole batch of long sentences would take several GB.

    def __init__(self, model: Any, vocabulary: HuggingFaceVocabulary) -> None:
        super().__init__(vocabulary, vocabulary.languages, vocabulary.prompt[-1])
        self.model, config = model, model.config
        self.dropout_rate = config.dropout_rate if config.model_type == "t5" else config.dropout
        self.eval()

    def encode(self, source: Tensor, valid: Tensor) -> State:
        return State([self._encode(source, valid), valid])

    def decode(self, state: State, inputs: Tensor) -> tuple[Tensor, State]:
        ids = inputs.flatten(0, 1)
        if state.length == 0 and len(self.vocabulary.prompt) > 1:
            ids = torch.cat(
                [ids.new_tensor(self.vocabulary.prompt[:-1]).expand(len(ids), -1), ids], 1
            )
        cache: list[Tensor] = []
        hidden = self._decode(ids, state, cache)[:, -inputs.shape[-1] :]
        if getattr(self.model.config, "scale_decoder_outputs", False):
            hidden = hidden * hidden.shape[-1] ** -0.5
        return hidden.reshape(*inputs.shape, -1), State(
            state.memory, cache, state.length + ids.shape[1]
        )

    def output_layer(self) -> tuple[Tensor, Tensor | None]:
        bias = getattr(self.model, "final_logits_bias", None)
        return self.model.lm_head.weight, None if bias is None else bias[0]

    def save_weights(self, folder: Path) -> dict[str, Any]:
        self.model.save_pretrained(folder / HUGGING_FACE)
        return {"architecture": HUGGING_FACE, "prefix": self.vocabulary.prefix}

    def learn_to_spell[P: tuple[str, str]](self, pairs: Sequence[P]) -> list[P]:
        unknown = self.vocabulary.unknown
        in_targets = [unknown(target) for _, target in pairs]
        lines = Counter(character for characters in in_targets for character in characters)
        if self.vocabulary.can_grow:
            wanted = {character for character, count in lines.items() if count >= LEARNABLE}
            if sum(not characters <= wanted for characters in in_targets) > STRAY * len(pairs):
                wanted = set(lines)
            in_sources = Counter(character for source, _ in pairs for character in unknown(source))
            wanted |= {
                c for c, count in in_sources.items() if count >= LEARNABLE and LETTER.match(c)
            }
            if wanted:
                self._adopt(self.vocabulary.extended(wanted))
        banned = set(self.vocabulary.banned)
        encoded = zip(pairs, self.vocabulary.encode([target for _, target in pairs]), strict=True)
        kept = [pair for pair, tokens in encoded if banned.isdisjoint(tokens)]
        if skipped := len(pairs) - len(kept):
            lacks = " ".join(c for c, _ in lines.most_common() if self.vocabulary.unknown(c))[:39]
            problem = f"the model cannot spell {skipped} of {len(pairs)} targets (it lacks {lacks})"
            if skipped > max(MOST_SKIPPED * len(pairs), min(5, len(kept))):
                raise InputError(f"{problem}, and its vocabulary cannot grow: use another model")
            logger.warning("%s: those pairs are skipped", problem)
        return kept

    @torch.no_grad()
    def _adopt(self, vocabulary: HuggingFaceVocabulary) -> None:
        """Give each new token rows drawn like the old ones: distinct, so usable while frozen.

        Transformers' own resizing would tie flan-t5's separate output layer to its embeddings.
        """
        first, end, size = self.vocabulary.next_id, vocabulary.next_id, vocabulary.size
        model, generator = self.model, torch.Generator().manual_seed(first)
        inputs = [model, model.get_encoder(), model.get_decoder()]
        layers = [model.get_output_embeddings(), *(part.get_input_embeddings() for part in inputs)]
        for weight in dict.fromkeys(layer.weight for layer in layers):  # Tied ones are one.
            spread, mean = torch.std_mean(weight[:first], dim=0)
            noise = torch.randn(end - first, weight.shape[1], generator=generator).to(weight)
            weight.data = torch.cat([weight[:first], mean + spread * noise, weight[end:]])
        for layer in layers:
            setattr(
                layer, "out_features" if isinstance(layer, nn.Linear) else "num_embeddings", size
            )
        if (bias := getattr(model, "final_logits_bias", None)) is not None:
            model.final_logits_bias = nn.functional.pad(bias, (0, size - bias.shape[1]))
        model.config.vocab_size, self.vocabulary = size, vocabulary
        self.banned = torch.tensor(vocabulary.banned, device=self.device)
        logger.info("the vocabulary gained %d characters", end - first)

    def _encode(self, source: Tensor, valid: Tensor) -> Tensor:
        return self.model.get_encoder()(input_ids=source, attention_mask=valid.long())[0]

    def _decode(self, ids: Tensor, state: State, cache: list[Tensor]) -> Tensor:
        """(B * K, T) -> (B * K, at least T, D). Appends to `cache` what the next step needs."""
        cache.append(torch.cat([*state.cache, ids], dim=1))
        paths = len(ids) // len(state.memory[0])
        encoded, valid = (part.repeat_interleave(paths, dim=0) for part in state.memory)
        return self.model.get_decoder()(
            input_ids=cache[0],
            encoder_hidden_states=encoded,
            encoder_attention_mask=valid.long(),
            use_cache=False,
        )[0]
