"""A Hugging Face tokenizer as a `Vocabulary`."""

import hashlib
import json
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from nmt_env.toolkit.errors import MAX_TOKENS, InputError
from nmt_env.toolkit.models.folder import HUGGING_FACE
from nmt_env.toolkit.text.lines import clean
from nmt_env.toolkit.text.vocabulary import Tokens, Vocabulary

# T5 is told its task in words. NLLB names languages by three letters and a script.
_LANGUAGES = {
    "cs": ("Czech", "ces_Latn"),
    "de": ("German", "deu_Latn"),
    "en": ("English", "eng_Latn"),
    "es": ("Spanish", "spa_Latn"),
    "fr": ("French", "fra_Latn"),
    "it": ("Italian", "ita_Latn"),
    "ja": ("Japanese", "jpn_Jpan"),
    "nl": ("Dutch", "nld_Latn"),
    "pt": ("Portuguese", "por_Latn"),
    "ro": ("Romanian", "ron_Latn"),
    "ru": ("Russian", "rus_Cyrl"),
    "yo": ("Yoruba", "yor_Latn"),
    "zh": ("Chinese", "zho_Hans"),
}


class HuggingFaceVocabulary(Vocabulary):
    """Task prefixes and language codes are added here, and are never actions."""

    def __init__(self, tokenizer: Any, config: Any, languages: tuple[str, str]) -> None:
        self.tokenizer, self.prefix = tokenizer, ""
        self._kept: dict[str, bool] = {}  # by character
        self.size = getattr(config, "decoder_vocab_size", None) or config.vocab_size
        self.pad, self.eos = tokenizer.pad_token_id, tokenizer.eos_token_id
        self.max_tokens = min(
            MAX_TOKENS, getattr(config, "max_position_embeddings", MAX_TOKENS + 2) - 2
        )
        start = getattr(config, "decoder_start_token_id", None)
        self.prompt = [self.pad if start is None else start]  # the decoder's first inputs
        special, pieces = set(tokenizer.all_special_ids), tokenizer.get_vocab()
        if config.model_type in ("t5", "mt5"):
            source, target = (_LANGUAGES.get(code, (code,))[0] for code in languages)
            self.prefix = f"translate {source} to {target}: "
        elif config.model_type == "marian":  # Multilingual models take the target from the source.
            code = f">>{languages[1]}<<"
            self.prefix = f"{code} " if code in pieces else ""
        else:
            codes = getattr(tokenizer, "lang_code_to_id", None) or tokenizer.get_added_vocab()
            tokenizer.src_lang, tokenizer.tgt_lang = (_code(code, codes) for code in languages)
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

    def lacking(self, text: str) -> set[str]:
        for character in set(text) - self._kept.keys():
            self._kept[character] = self._keeps(character)
        return {character for character in text if not self._kept[character]}

    def _keeps(self, character: str) -> bool:
        kind = unicodedata.category(character)
        if kind[0] in "ZC" and kind not in ("Co", "Cn"):  # spaces and joiners
            return True
        ids = self.tokenizer(character, add_special_tokens=False).input_ids
        # Normalising may turn … into three stops, but x² is not x2.
        changed = kind in ("No", "So") and self._join([ids])[0].strip() != character
        return not changed and self.tokenizer.unk_token_id not in ids

    def pieces(self, tokens: Tokens) -> list[str]:
        return self.tokenizer.convert_ids_to_tokens(tokens)

    def save(self, folder: Path) -> None:
        self.tokenizer.save_pretrained(folder / HUGGING_FACE)

    def _join(self, paths: list[Tokens]) -> list[str]:
        return [self.tokenizer.decode(path, clean_up_tokenization_spaces=False) for path in paths]


def _code(language: str, codes: dict[str, int]) -> str:
    """The model's name for a language: `de` is `de`, `de_DE` or `deu_Latn`."""
    for name in (language, _LANGUAGES.get(language, ("", ""))[1]):
        if name in codes:
            return name
    matches = [name for name in codes if name.startswith(f"{language}_")]
    if len(matches) != 1:
        raise InputError(
            f"the model has no single language {language!r}; "
            f"use its own code, such as {', '.join(matches or sorted(codes)[-3:])}"
        )
    return matches[0]
