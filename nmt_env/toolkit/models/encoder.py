"""A frozen multilingual sentence encoder of the BERT family. Axes: T tokens, D its width."""

import json
from collections.abc import Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import regex
import torch
import torch.nn.functional as F
import transformers
from torch import Tensor

from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.fast.kernels import linear
from nmt_env.toolkit.models.folder import CONFIG, fingerprint
from nmt_env.toolkit.models.hardware import default_device
from nmt_env.toolkit.models.process import is_out_of_memory
from nmt_env.toolkit.search.batching import map_by_length
from nmt_env.toolkit.text.vocabulary import Tokens

FAMILIES = ("bert", "distilbert", "roberta", "xlm-roberta")
BATCH_TOKENS = 1024
# Letters or digits on both sides of a place, in a script that puts spaces between words.
_WITHIN_WORD = regex.compile(r"(?V1)[\w--\p{lb=Ideographic}--\p{lb=Complex_Context}]{2}")


class Word(NamedTuple):
    text: str
    tokens: Tokens


class Encoding(NamedTuple):
    """Of one text, without the encoder's special tokens."""

    sentence: Tensor  # (D,) the sentence vector, of length 1
    early: Tensor  # (D,) the mean state a quarter of the way up, where the language shows most
    states: Tensor  # (T, 2, D) two thirds of the way up and at the top, each of length 1


class Encoder:
    """Loaded by name or from a folder, running none of its code.

    Args:
        revision: what it must be: a commit on the hub, or the checksum of a folder.
    """

    def __init__(self, name: str, revision: str | None = None) -> None:
        local = Path(name).is_dir()
        if not local and (name.startswith((".", "/")) or name.count("/") > 1):
            raise InputError(f"there is no folder {name} to load the encoder from")
        self.name = str(Path(name).resolve()) if local else name
        transformers.logging.disable_progress_bar()
        try:
            if local:
                self.revision = fingerprint(name)
            else:  # The hub's cache keeps each commit's files in a folder of its name.
                self.revision = Path(self._file(CONFIG, revision) or "").parent.name
            if revision not in (None, self.revision):
                raise InputError(f"the encoder {name} has changed since the reward was learned")
            with torch.random.fork_rng(devices=[]):  # A missing pooler is drawn at random.
                self._load({"revision": self.revision, "trust_remote_code": False})
        except Exception as error:  # The hub, the tokenizers and safetensors each have their own.
            if isinstance(error, InputError) or is_out_of_memory(error):
                raise
            cause = str(error).strip().partition("\n")[0]
            raise InputError(f"cannot load the encoder {name}: {cause}") from None

    @property
    def width(self) -> int:
        return self._model.config.hidden_size

    def tokens(self, texts: Sequence[str]) -> list[Tokens]:
        return [own.ids for own in self._tokenizer.encode_batch(texts, add_special_tokens=False)]

    def words(self, text: str) -> list[Word]:
        """Its tokens in groups. A mark is a word, and so is each token of an unspaced script."""
        found = self._tokenizer.encode(text, add_special_tokens=False)
        spans: list[tuple[int, int, Tokens]] = []
        for token, (start, end) in zip(found.ids, found.offsets, strict=True):
            first, last, tokens = spans[-1] if spans else (0, -1, [])
            if start < last or (start == last and _WITHIN_WORD.match(text, max(0, start - 1))):
                spans[-1] = (first, end, [*tokens, token])
            else:
                spans.append((start, end, [token]))
        return [Word(text[start:end].strip(), tokens) for start, end, tokens in spans]

    def encode(self, texts: Sequence[Tokens]) -> list[Encoding]:
        """A text over the encoder's limit is read in equal windows, so that nothing is cut off."""
        windows = [
            (index, part.tolist())
            for index, tokens in enumerate(texts)
            for part in np.array_split(np.array(tokens, int), max(1, -(-len(tokens) // self.limit)))
        ]
        encoded = map_by_length(
            lambda batch: self._forward([windows[i][1] for i in batch]),
            [len(tokens) + 2 for _, tokens in windows],
            BATCH_TOKENS,
            BATCH_TOKENS * (16 if self._model.device.type == "cuda" else 1),
            threaded=True,
        )
        groups = groupby(zip(windows, encoded, strict=True), key=lambda row: row[0][0])
        return [_joined([encoding for _, encoding in group]) for _, group in groups]

    @torch.no_grad()
    def _forward(self, texts: list[Tokens]) -> list[Encoding]:
        device, (first, last) = self._model.device, self._ends
        rows = [torch.tensor([first, *tokens, last]) for tokens in texts]
        padding = self._model.config.pad_token_id or 0
        inputs = torch.nn.utils.rnn.pad_sequence(rows, True, padding).to(device)
        valid = torch.arange(inputs.shape[1]) < torch.tensor(list(map(len, rows)))[:, None]
        output = self._model(inputs, valid.to(device), output_hidden_states=True)
        depth = len(output.hidden_states) - 1
        early, middle, top = (
            output.hidden_states[round(share * depth)].float().cpu() for share in (1 / 4, 2 / 3, 1)
        )
        if self._pooling == "mean":
            sentences = (top * valid[..., None]).sum(1)
        else:
            sentences = output.pooler_output if self._pooling == "dense" else top[:, 0]
        sentences = F.normalize(sentences.float().cpu(), dim=-1)
        states = F.normalize(torch.stack([middle, top], dim=2), dim=-1)
        return [
            Encoding(sentences[i], early[i, 1 : n + 1].sum(0) / max(1, n), states[i, 1 : n + 1])
            for i, n in enumerate(map(len, texts))
        ]

    def _load(self, options: dict[str, Any]) -> None:
        config = transformers.AutoConfig.from_pretrained(self.name, **options)
        if config.model_type not in FAMILIES:
            raise InputError(
                f"{self.name} is a {config.model_type} model; an encoder must be one of "
                + ", ".join(FAMILIES)
            )
        tokenizer = transformers.AutoTokenizer.from_pretrained(self.name, **options)
        self._ends = tokenizer.cls_token_id, tokenizer.sep_token_id
        self._tokenizer = tokenizer.backend_tokenizer
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._tokenizer.encode_special_tokens = True  # "[SEP]" in a text is text
        if hasattr(self._tokenizer.model, "max_input_chars_per_word"):
            # Beyond 100, WordPiece would read a whole Thai clause as one unknown token.
            self._tokenizer.model.max_input_chars_per_word = 1000
        # What sentence-transformers adds: the longest text in training, and the sentence vector.
        trained = self._settings("sentence_bert_config.json").get("max_seq_length") or 512
        self.limit = min(trained, config.max_position_embeddings - 2) - 2
        self._pooling = "mean"
        pooling = self._settings("1_Pooling/config.json")
        if pooling.get("pooling_mode_cls_token") or pooling.get("pooling_mode") == "cls":
            # LaBSE's dense layer is also stored as BERT's pooler.
            self._pooling = "dense" if self._settings("2_Dense/config.json") else "first"
        model, report = transformers.AutoModel.from_pretrained(
            self.name,
            dtype=torch.float32,
            weights_only=True,
            use_kernels=False,
            output_loading_info=True,
            **options,
        )
        if self._pooling == "dense" and any("pooler" in key for key in report["missing_keys"]):
            self._pooling = "first"
        self._model = model.requires_grad_(False).eval().to(default_device())
        for module in model.modules():
            if type(module) is torch.nn.Linear:
                module.forward = partial(linear, weight=module.weight, bias=module.bias)  # type: ignore[method-assign]

    def _settings(self, file: str) -> dict[str, Any]:
        path = self._file(file, self.revision, _raise_exceptions_for_missing_entries=False)
        return json.loads(Path(path).read_bytes()) if path else {}

    def _file(self, file: str, revision: str | None, **options: Any) -> str | None:
        return transformers.utils.cached_file(self.name, file, revision=revision, **options)


def _joined(windows: list[Encoding]) -> Encoding:
    if len(windows) == 1:
        return windows[0]
    sentences, early, states = zip(*windows, strict=True)
    sentence = F.normalize(torch.stack(sentences).sum(0), dim=0)
    return Encoding(sentence, torch.stack(early).mean(0), torch.cat(states))
