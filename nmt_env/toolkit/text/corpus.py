"""Parallel corpora: folders, single files, the built-in one and named downloads."""

import hashlib
import logging
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.text import multi30k, synthetic
from nmt_env.toolkit.text.lines import read_lines, read_parallel
from nmt_env.toolkit.text.tables import read_table

logger = logging.getLogger(__name__)

SYNTHETIC = "synthetic"
MIN_PAIRS = 2


class Pair(NamedTuple):
    source: str
    target: str


@dataclass(frozen=True)
class Corpus:
    """Cleaned text. No pair of `train`, `held_out` or `dev` has an empty side."""

    name: str
    languages: tuple[str, str]
    train: list[Pair]
    held_out: list[Pair]  # no network trains on these: they fit the sentence-level weights
    dev: list[Pair]
    tests: dict[str, list[Pair]] = field(default_factory=dict)
    mono: list[str] = field(default_factory=list)
    dropped: int = 0  # training pairs with an empty side

    @property
    def pair(self) -> str:
        return format_pair(self.languages)

    @property
    def batch_size(self) -> int:
        """Sentences in an update: a small corpus needs small batches to get enough updates."""
        return 32 * min(8, max(1, round(len(self.train) ** 0.5 / 34)))

    def checksums(self) -> dict[str, str]:
        """SHA-256 of each split's cleaned text."""
        splits = {"train": self.train, "held_out": self.held_out, "dev": self.dev, **self.tests}
        texts = {name: ["\t".join(pair) for pair in pairs] for name, pairs in splits.items()}
        return {
            name: hashlib.sha256("\n".join(lines).encode()).hexdigest()
            for name, lines in {**texts, "mono": self.mono}.items()
        }


def sides(pairs: Iterable[Pair]) -> tuple[list[str], list[str]]:
    """The sources and the targets."""
    pairs = list(pairs)
    return [pair.source for pair in pairs], [pair.target for pair in pairs]


def parse_pair(pair: str) -> tuple[str, str]:
    """`en-de`, or `en:pt-BR` where a code has a hyphen of its own."""
    codes = pair.split(":" if ":" in pair else "-")
    if (
        len(set(codes)) != 2
        or len(codes) != 2
        or not all(re.fullmatch(r"[\w-]+", c) for c in codes)
    ):
        raise InputError(f"a language pair looks like en-de or en:pt-BR, got {pair!r}")
    return codes[0], codes[1]


def format_pair(languages: tuple[str, str]) -> str:
    return (":" if "-" in "".join(languages) else "-").join(languages)


def load_corpus(data: str | Path | None = None, pair: str | None = None) -> Corpus:
    """Read a corpus folder, a TSV or JSON Lines file, `multi30k`, or else the built-in corpus."""
    if data is None or (data == SYNTHETIC and not Path(data).exists()):
        return _built_in(parse_pair(pair or "en-de"))
    if pair is None:
        raise InputError(f"a language pair, such as en-de, is needed to read {data}")
    path, languages = Path(data), parse_pair(pair)
    if data == "multi30k" and not path.exists():
        path = multi30k.download(languages)
    if path.is_dir():
        return _read_folder(path, languages)
    if not path.exists():
        raise InputError(f"no corpus at {data}; the named corpora are multi30k and {SYNTHETIC}")
    return _assemble(path.name, languages, {"train": read_table(path, languages)}, [])


def _built_in(languages: tuple[str, str]) -> Corpus:
    if set(languages) != {"en", "de"}:
        raise InputError(f"the built-in corpus is en-de or de-en, not {format_pair(languages)}")
    splits = synthetic.generate()
    if languages[0] == "de":
        splits = {name: [(de, en) for en, de in rows] for name, rows in splits.items()}
    mono = [source for source, _ in splits.pop("mono")]
    return _assemble(SYNTHETIC, languages, splits, mono)


def _read_folder(folder: Path, languages: tuple[str, str]) -> Corpus:
    files = {path.name.removesuffix(".gz"): path for path in sorted(folder.iterdir())[::-1]}
    stems = {name.removesuffix(f".{code}") for name in files for code in languages} - set(files)
    splits = {}
    for split in sorted({"train"} | {s for s in stems if s == "dev" or s.startswith("test")}):
        names = [f"{split}.{code}" for code in languages]
        missing = [name for name in names if name not in files]
        if missing and split in ("train", "dev"):
            raise InputError(f"{folder} has no {' and no '.join(missing)}")
        if missing:
            logger.warning("%s has no %s, so %s is not scored", folder, missing[0], split)
        else:
            splits[split] = list(zip(*read_parallel(*(files[n] for n in names)), strict=True))
    mono = files.get(f"mono.{languages[0]}")
    return _assemble(folder.resolve().name, languages, splits, read_lines(mono) if mono else [])


def _assemble(
    name: str, languages: tuple[str, str], rows: dict[str, list[tuple[str, str]]], mono: list[str]
) -> Corpus:
    splits = {split: [Pair(*row) for row in rows[split] if all(row)] for split in rows}
    for split, pairs in splits.items():
        if empty := len(rows[split]) - len(pairs):
            logger.warning("%s: dropped %d pairs with an empty side", split, empty)
    train = splits.pop("train")
    dropped = len(rows["train"]) - len(train)
    if len(train) < MIN_PAIRS:
        raise InputError(f"{name} has {len(train)} usable training pairs; {MIN_PAIRS} are needed")
    dev = splits.pop("dev", [])
    if not dev:
        train, dev = _hold_out(train, 1000)
    train, held_out = _hold_out(train, 600)
    tests = {split: pairs for split, pairs in splits.items() if pairs}
    return Corpus(name, languages, train, held_out, dev, tests, list(filter(None, mono)), dropped)


def _hold_out(pairs: list[Pair], most: int) -> tuple[list[Pair], list[Pair]]:
    """Set a tenth of the sources aside, by hash, so that every stage and seed picks the same.

    With under ten sources there is none to spare, and both parts are the whole.
    """
    sources = {pair.source for pair in pairs}
    count = min(most, len(sources) // 10)
    if count == 0:
        return pairs, pairs
    chosen = set(sorted(sources, key=lambda text: hashlib.sha256(text.encode()).digest())[:count])
    return [p for p in pairs if p.source not in chosen], [p for p in pairs if p.source in chosen]
