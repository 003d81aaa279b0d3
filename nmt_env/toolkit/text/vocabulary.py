"""Text to actions and back."""

import hashlib
import io
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

import sentencepiece

from nmt_env.toolkit.errors import MAX_LINE_BYTES, MAX_TOKENS, InputError
from nmt_env.toolkit.text.lines import SPECIAL_SPACES, clean, plain

Tokens = list[int]  # ends with the end token, unless it is a prefix


class Vocabulary(ABC):
    """A tokenizer. Encoding cleans the text first; decoding always gives one clean line."""

    size: int
    pad: int
    eos: int
    banned: list[int]  # ids that are never a sensible action
    fingerprint: str  # equal for vocabularies that encode alike
    max_tokens: int = MAX_TOKENS

    @abstractmethod
    def encode(self, texts: Sequence[str], *, source: bool = False) -> list[Tokens]:
        """Ids of targets, or of sources, each ending with the end token."""

    @abstractmethod
    def pieces(self, tokens: Tokens) -> list[str]:
        """The name of each token, for display."""

    @abstractmethod
    def save(self, folder: Path) -> None: ...

    @abstractmethod
    def _join(self, paths: list[Tokens]) -> list[str]: ...

    def lacking(self, text: str) -> set[str]:
        """The characters of a source that encoding would lose. Byte pieces leave none."""
        return set()

    def decode(self, paths: Sequence[Tokens]) -> list[str]:
        silent = {self.eos, *self.banned}
        texts = (
            self._join([[t for t in path if t not in silent] for path in paths]) if paths else []
        )
        return [clean(text.replace("\ufffd", "")) for text in texts]  # stray bytes

    def encode_within_limit(
        self, texts: Sequence[str], *, source: bool = False, first_line: int = 1
    ) -> list[Tokens]:
        """`encode`, refusing a line that is too long. No line is ever clipped."""
        encoded = self.encode(texts, source=source)
        for number, tokens in enumerate(encoded, first_line):
            if len(tokens) > self.max_tokens:
                raise InputError(
                    f"{'source' if source else 'target'} line {number} has {len(tokens)} tokens; "
                    f"the limit is {self.max_tokens}"
                )
        return encoded


class SubwordVocabulary(Vocabulary):
    """One SentencePiece BPE model for both languages. Unseen characters become bytes."""

    FILE = "tokenizer.model"
    pad, bos, eos, unk = range(4)

    def __init__(self, proto: bytes) -> None:
        self.proto = proto
        self._model = sentencepiece.SentencePieceProcessor(model_proto=proto)
        self.size = self._model.get_piece_size()
        self.fingerprint = hashlib.sha256(proto).hexdigest()
        controls = {self._model.piece_to_id(f"<0x{byte:02X}>") for byte in [*range(33), 127]}
        self.banned = sorted({self.pad, self.bos, self.unk} | controls)
        # A vocabulary that never saw such a space reads a plain one, rather than stray bytes.
        spaces = any(self._model.piece_to_id(space) != self.unk for space in SPECIAL_SPACES)
        self._clean = clean if spaces else plain

    @classmethod
    def train(cls, texts: Sequence[str], size: int) -> SubwordVocabulary:
        """Learn at most `size` pieces: the size shrinks to fit a small corpus."""
        proto = io.BytesIO()
        try:
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=map(clean, texts),
                model_writer=proto,
                model_type="bpe",
                vocab_size=size,
                hard_vocab_limit=False,
                byte_fallback=True,
                character_coverage=0.9999,
                normalization_rule_name="identity",  # NFKC would rewrite ² and …
                max_sentence_length=MAX_LINE_BYTES,
                pad_id=cls.pad,
                bos_id=cls.bos,
                eos_id=cls.eos,
                unk_id=cls.unk,
                num_threads=1,
                minloglevel=2,
            )
        except RuntimeError as error:
            if size < 4:  # The trainer refuses these before it has counted the alphabet.
                return cls.train(texts, 4)
            if needed := re.search(r"required_chars\. \d+ vs (\d+)", str(error)):
                raise InputError(
                    f"the vocabulary is too small for this alphabet; the minimum is {needed[1]}"
                ) from None
            raise
        return cls(proto.getvalue())

    @classmethod
    def load(cls, folder: Path) -> SubwordVocabulary:
        return cls((folder / cls.FILE).read_bytes())

    def save(self, folder: Path) -> None:
        (folder / self.FILE).write_bytes(self.proto)

    def encode(self, texts: Sequence[str], *, source: bool = False) -> list[Tokens]:
        return [self._model.encode(self._clean(text), add_eos=True) for text in texts]

    def pieces(self, tokens: Tokens) -> list[str]:
        return [self._model.id_to_piece(token) for token in tokens]

    def _join(self, paths: list[Tokens]) -> list[str]:
        return [self._model.decode(path) for path in paths]
