"""Parallel corpora: folders, single files, the built-in one and named downloads."""

import hashlib
import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.text import multi30k, synthetic
from nmt_env.toolkit.text.layout import find_splits
from nmt_env.toolkit.text.lines import clean, read_parallel
from nmt_env.toolkit.text.tables import read_table

logger = logging.getLogger(__name__)

SYNTHETIC = "synthetic"
MIN_PAIRS = 2

Rows = Sequence[tuple[str, ...]]  # as they were read: the source, then any target


class Pair(NamedTuple):
    source: str
    target: str


@dataclass(frozen=True)
class Corpus:
    """Cleaned text. No pair has an empty side; `as_given` has each test set untouched."""

    name: str
    languages: tuple[str, str]
    train: list[Pair]
    held_out: list[Pair]  # no network trains on these: they fit the sentence-level weights
    dev: list[Pair]
    tests: dict[str, list[Pair]] = field(default_factory=dict)
    mono: list[str] = field(default_factory=list)  # without the sources that were set aside
    dropped: int = 0  # training pairs with an empty side
    dev_given: bool = True  # False if dev was cut out of train
    raw_tests: dict[str, list[Pair]] = field(default_factory=dict, repr=False)
    given_mono: list[str] | None = field(default=None, repr=False)  # for the checksum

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
            for name, lines in {**texts, "mono": self.given_mono or self.mono}.items()
        }

    def as_given(self, split: str) -> list[Pair]:
        """One row for each line of a test set, not cleaned, and blank sides included. Scores
        against these references equal those against the user's file. For `dev`, its pairs."""
        return self.dev if split == "dev" else self.raw_tests.get(split) or self.tests[split]

    def unseen(self, split: str) -> list[bool]:
        """For each row of `as_given`: its source is not in `train`, `held_out` or `mono`."""
        seen = {pair.source for pair in chain(self.train, self.held_out)}.union(self.mono)
        return [clean(pair.source) not in seen for pair in self.as_given(split)]

    def overlap(self) -> dict[str, dict[str, int]]:
        """For dev and each test set: its `lines`, and how many of them have a source that is in
        `train` (held-out pairs included), in `mono`, and in either (`seen`)."""
        train, mono = {pair.source for pair in chain(self.train, self.held_out)}, set(self.mono)
        counts = {}
        for split in ("dev", *self.tests):
            sources = [clean(pair.source) for pair in self.as_given(split)]
            counts[split] = {
                "lines": len(sources),
                "train": sum(source in train for source in sources),
                "mono": sum(source in mono for source in sources),
                "seen": sum(source in train or source in mono for source in sources),
            }
        return counts

    def rejoined(self) -> Corpus:
        """The corpus with every training pair back in `train`, as cross-validation needs it.
        `held_out` is then empty, and so is `dev` unless it was given."""
        dev, cut_out = (self.dev, []) if self.dev_given else ([], self.dev)
        sources = {pair.source for pair in self.train}
        back = [pair for pair in self.held_out + cut_out if pair.source not in sources]
        return replace(self, train=self.train + back, held_out=[], dev=dev)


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


def load_corpus(
    data: str | Path | None = None, pair: str | None = None, *, needs_train: bool = True
) -> Corpus:
    """Read a corpus folder, a table, `multi30k`, or else the built-in corpus.

    Without `needs_train`, a folder may hold just a dev set and `mono`.
    """
    if data is None or (data == SYNTHETIC and not Path(data).exists()):
        return _built_in(parse_pair(pair or "en-de"))
    if pair is None:
        raise InputError(f"a language pair, such as en-de, is needed to read {data}")
    path, languages = Path(data), parse_pair(pair)
    if data == "multi30k" and not path.exists():
        path = multi30k.download(languages)
    if path.is_dir():
        return _read_folder(path, languages, needs_train)
    if not path.exists():
        raise InputError(f"no corpus at {data}; the named corpora are multi30k and {SYNTHETIC}")
    return _assemble(path.name, languages, {"train": read_table(path, languages)})


def _built_in(languages: tuple[str, str]) -> Corpus:
    if set(languages) != {"en", "de"}:
        raise InputError(f"the built-in corpus is en-de or de-en, not {format_pair(languages)}")
    splits = synthetic.generate()
    if languages[0] == "de":
        splits = {name: [(de, en) for en, de in rows] for name, rows in splits.items()}
    return _assemble(SYNTHETIC, languages, splits)


def _read_folder(folder: Path, languages: tuple[str, str], needs_train: bool) -> Corpus:
    parallel, tables = find_splits(folder, languages, needs_train)
    rows: dict[str, Rows] = {}
    for split in sorted({*parallel, *tables}):
        if split in parallel:
            rows[split] = list(zip(*read_parallel(*parallel[split], raw=True), strict=True))
        else:
            rows[split] = read_table(tables[split], languages[:1] if split == "mono" else languages)
    return _assemble(folder.resolve().name, languages, rows)


def _assemble(name: str, languages: tuple[str, str], rows: Mapping[str, Rows]) -> Corpus:
    """Clean the rows, and set aside the held-out pairs, and a dev set if none is given."""
    splits = {split: _usable(split, rows[split]) for split in rows if split != "mono"}
    train, dev = splits.pop("train", []), splits.pop("dev", [])
    mono = [source for row in rows.get("mono", []) if (source := clean(row[0]))]
    if "train" in rows and len(train) < MIN_PAIRS:
        raise InputError(f"{name} has {len(train)} usable training pairs; {MIN_PAIRS} are needed")
    if not train and not (dev and mono):
        raise InputError(f"{name} has no training pairs, so it needs both a dev set and mono")
    dropped, dev_given = len(rows.get("train", [])) - len(train), bool(dev)

    held_out, aside = train, set()
    if len({pair.source for pair in train}) >= MIN_PAIRS + (1 if dev_given else 2):
        if not dev_given:
            train, dev = _hold_out(train, 1000)
        train, held_out = _hold_out(train, 600)
        aside = {pair.source for pair in held_out + ([] if dev_given else dev)}
    elif train:
        dev = dev or train
        logger.warning(
            "%s has no pair to spare, so its %d training pairs also serve as the held-out pairs%s",
            *(name, len(train), "" if dev_given else " and as dev"),
        )
    kept = [source for source in mono if source not in aside]
    if len(kept) < len(mono):
        logger.info("mono: left out %d lines that are set aside from train", len(mono) - len(kept))

    tests = {split: pairs for split, pairs in splits.items() if pairs}
    raw = {split: [Pair(*row) for row in rows[split]] for split in tests}
    corpus = Corpus(
        name, languages, train, held_out, dev, tests, kept, dropped, dev_given, raw, mono
    )
    for split, counts in corpus.overlap().items():
        if counts["seen"] and (dev_given or split != "dev"):
            logger.warning(
                "%s: %d of %d sources are also in the training text (%d in train, %d in mono)",
                *(split, counts["seen"], counts["lines"], counts["train"], counts["mono"]),
            )
    return corpus


def _usable(split: str, rows: Rows) -> list[Pair]:
    cleaned = (Pair(clean(source), clean(target)) for source, target in rows)
    pairs = [pair for pair in cleaned if all(pair)]
    if empty := len(rows) - len(pairs):
        verb = "dropped" if split in ("train", "dev") else "has"
        logger.warning("%s: %s %d pairs with an empty side", split, verb, empty)
    return pairs


def _hold_out(pairs: list[Pair], most: int) -> tuple[list[Pair], list[Pair]]:
    """Set a tenth of the sources aside, and at least one. A hash picks them, so that every stage
    and seed picks the same."""
    sources = {pair.source for pair in pairs}
    count = min(most, max(1, len(sources) // 10))
    chosen = set(sorted(sources, key=lambda text: hashlib.sha256(text.encode()).digest())[:count])
    return [p for p in pairs if p.source not in chosen], [p for p in pairs if p.source in chosen]
