"""A Hugging Face tokenizer as a `Vocabulary`."""

import hashlib
import json
import unicodedata
from collections.abc import Collection, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

from nmt_env.toolkit.errors import MAX_TOKENS
from nmt_env.toolkit.models.folder import HUGGING_FACE, UNRECORDED
from nmt_env.toolkit.models.hf_languages import own_code, prefix_of_format_2, source_prefix
from nmt_env.toolkit.text.lines import clean
from nmt_env.toolkit.text.vocabulary import Tokens, Vocabulary


class HuggingFaceVocabulary(Vocabulary):
    """Task prefixes and language codes are added here, and are never actions."""

    def __init__(
        self, tokenizer: Any, config: Any, languages: tuple[str, str], prefix: str | None = None
    ) -> None:
        """`prefix` starts each source. By default the languages decide it."""
        self.tokenizer, self.languages, self._config = tokenizer, languages, config
        self._unknown: dict[str, bool] = {}  # by character
        special, pieces = set(tokenizer.all_special_ids), tokenizer.get_vocab()
        self.next_id = max(pieces.values()) + 1
        self.size = getattr(config, "decoder_vocab_size", None) or config.vocab_size
        self.pad, self.eos = tokenizer.pad_token_id, tokenizer.eos_token_id
        self.max_tokens = min(
            MAX_TOKENS, getattr(config, "max_position_embeddings", MAX_TOKENS + 2) - 2
        )
        start = getattr(config, "decoder_start_token_id", None)
        self.prompt = [self.pad if start is None else start]  # the decoder's first inputs
        if prefix is None or prefix == UNRECORDED:
            rule = source_prefix if prefix is None else prefix_of_format_2
            prefix = rule(config.model_type, pieces, languages)
        self.prefix = prefix
        if config.model_type in ("m2m_100", "mbart"):
            codes = getattr(tokenizer, "lang_code_to_id", None) or tokenizer.get_added_vocab()
            tokenizer.src_lang, tokenizer.tgt_lang = (own_code(code, codes) for code in languages)
            language = codes[tokenizer.tgt_lang]
            special |= set(codes.values())
            # mBART-25 starts from the language, and the others from the end token before it.
            first = tokenizer(text_target="").input_ids[0] == language
            self.prompt = [self.eos, language] if first else [language]
        unused = set(range(self.size)) - set(pieces.values())
        self.banned = sorted(
            token for token in (special | unused) - {self.eos} if token < self.size
        )
        identity = json.dumps([sorted(pieces.items()), self.prefix, self.prompt, languages])
        self.fingerprint = hashlib.sha256(identity.encode()).hexdigest()

    def encode(self, texts: Sequence[str], *, source: bool = False) -> list[Tokens]:
        if not texts:
            return []
        options = {"split_special_tokens": True, "verbose": False}  # "</s>" in a text is text
        if source:
            return self.tokenizer(
                [self.prefix + clean(text) for text in texts], **options
            ).input_ids
        targets = [clean(text) for text in texts]
        encoded = self.tokenizer(text_target=targets, add_special_tokens=False, **options).input_ids
        unknown = self.tokenizer.unk_token_id
        return [[*(unknown if t == self.eos else t for t in row), self.eos] for row in encoded]

    def unknown(self, text: str) -> set[str]:
        """The characters that have no token."""
        for character in set(text) - self._unknown.keys():
            ids = self.tokenizer(clean(character), add_special_tokens=False).input_ids
            self._unknown[character] = not {self.tokenizer.unk_token_id, self.eos}.isdisjoint(ids)
        return set(filter(self._unknown.__getitem__, text))

    def lacking(self, text: str) -> set[str]:
        """Also the signs that tokenizers rewrite: … may become three stops, but x² is not x2."""
        signs = {c for c in text if unicodedata.category(c) in ("No", "So")}
        return self.unknown(text) | {c for c in signs if self.decode(self.encode([c])) != [c]}

    @property
    def can_grow(self) -> bool:
        """Marian's and M2M100's tokenizers are SentencePiece files, which are not edited here."""
        return hasattr(self.tokenizer, "backend_tokenizer")

    def extended(self, characters: Collection[str]) -> HuggingFaceVocabulary:
        """A copy in which each character is a token, with ids from `next_id` on.

        They join the subword model itself: `add_tokens` would start a new word after each.
        """
        tokenizer, config = deepcopy(self.tokenizer), deepcopy(self._config)
        backend, pieces = tokenizer.backend_tokenizer, tokenizer.get_vocab()
        normalise = backend.normalizer.normalize_str if backend.normalizer else str
        new = sorted(set("".join(map(normalise, characters))) - pieces.keys() - {" "})
        pieces |= {character: index for index, character in enumerate(new, self.next_id)}
        state = json.loads(backend.to_str())
        if state["model"]["type"] == "Unigram":  # a list of (piece, log-probability), by id
            listed = state["model"]["vocab"]
            rarest = min(score for _, score in listed)
            beyond = sorted(
                (index, piece) for piece, index in pieces.items() if index >= len(listed)
            )
            listed += [(piece, rarest) for _, piece in beyond]
        else:
            state["model"]["vocab"] = pieces
        backend.model = backend.from_str(json.dumps(state)).model
        config.vocab_size = max(self.size, self.next_id + len(new))
        return HuggingFaceVocabulary(tokenizer, config, self.languages, self.prefix)

    def pieces(self, tokens: Tokens) -> list[str]:
        return self.tokenizer.convert_ids_to_tokens(tokens)

    def save(self, folder: Path) -> None:
        self.tokenizer.save_pretrained(folder / HUGGING_FACE)

    def _join(self, paths: list[Tokens]) -> list[str]:
        return [self.tokenizer.decode(path, clean_up_tokenization_spaces=False) for path in paths]
