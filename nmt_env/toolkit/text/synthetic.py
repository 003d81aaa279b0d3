"""The built-in corpus: synthetic English-German from a seeded grammar.

The German has gender, number and case agreement, separable verbs, verb-final clauses, and
several right translations: synonyms, and a fronted adverb with inversion.
"""

from random import Random
from typing import NamedTuple

from nmt_env.toolkit.text import lexicon

SIZES = {"dev": 300, "test": 500, "train": 2000, "mono": 3000}

# By case, then masculine, feminine, neuter, plural.
_DEFINITE = {"nom": "der die das die", "acc": "den die das die", "dat": "dem der dem den"}
_INDEFINITE = {"nom": "ein eine ein", "acc": "einen eine ein", "dat": "einem einer einem"}
_RELATIVE = "der die das die"
_WEAK = {"nom": "e e e en", "acc": "en e e en", "dat": "en en en en"}
_MIXED = {"nom": "er e es e", "acc": "en e es e", "dat": "en en en en"}


class _Phrase(NamedTuple):
    en: str = ""
    de: str = ""
    plural: bool = False


class _Predicate(NamedTuple):
    en: str
    verb: str
    rest: str
    particle: str

    @property
    def verb_final(self) -> str:
        return f"{self.rest} {self.particle}{self.verb}"


def generate(seed: int = 0) -> dict[str, list[tuple[str, str]]]:
    """(English, German) rows for each split. No English sentence occurs twice."""
    grammar, rows = _Grammar(seed), dict[str, str]()
    while len(rows) < sum(SIZES.values()):
        rows.setdefault(*grammar.sentence())
    remaining = list(rows.items())
    grammar.rng.shuffle(remaining)  # Short sentences run out early; spread them over the splits.
    return {name: [remaining.pop() for _ in range(size)] for name, size in SIZES.items()}


class _Grammar:
    def __init__(self, seed: int) -> None:
        self.rng = Random(seed)

    def sentence(self) -> tuple[str, str]:
        subject = self._noun(lexicon.BEINGS, "nom", relative=True)
        predicate = self._predicate(subject.plural)
        adverb_en, adverb = self._pick(lexicon.ADVERBS) if self._chance(0.25) else ("", "")
        first, second = subject.de, self._synonym(adverb)
        if adverb and self._chance(0.25):
            first, second = second, first
        en = f"{subject.en} {predicate.en} {adverb_en}"
        de = f"{first} {predicate.verb} {second} {predicate.rest} {predicate.particle}"
        if self._chance(0.3):
            conjunction_en, conjunction = self._pick(lexicon.CONJUNCTIONS)
            subject = self._noun(lexicon.BEINGS, "nom")
            predicate = self._predicate(subject.plural)
            en += f" {conjunction_en} {subject.en} {predicate.en}"
            de = de.rstrip(", ")
            de += f", {self._synonym(conjunction)} {subject.de} {predicate.verb_final}"
        return _finish(en), _finish(de)

    def _predicate(self, plural: bool, *, simple: bool = False) -> _Predicate:
        kind, particle, objects = self.rng.random(), "", []
        if kind < 0.35:
            verb = self._pick(lexicon.INTRANSITIVE)
        elif kind < 0.85 or simple:
            verb = self._pick(lexicon.TRANSITIVE)
            case, particle = verb[4], "".join(verb[5:])
            beings = case == "dat" or self._chance(0.3)
            objects = [self._noun(lexicon.BEINGS if beings else lexicon.THINGS, case)]
        else:
            verb = self._pick(lexicon.DITRANSITIVE)
            objects = [self._noun(lexicon.BEINGS, "dat"), self._noun(lexicon.THINGS, "acc")]
        if not simple and self._chance(0.3):
            (en, de), place = self._pick(lexicon.PREPOSITIONS), self._noun(lexicon.PLACES, "dat")
            objects.append(_Phrase(f"{en} {place.en}", f"{de} {place.de}"))
        en = " ".join([verb[plural], *(phrase.en for phrase in objects)])
        rest = " ".join(phrase.de for phrase in objects)
        return _Predicate(en, self._synonym(verb[2 + plural]), rest, particle)

    def _noun(self, nouns: list[list[str]], case: str, *, relative: bool = False) -> _Phrase:
        entry, plural, definite = self._pick(nouns), self._chance(0.3), self._chance(0.5)
        slot = 3 if plural else "mfn".index(entry[2])
        en, de = entry[plural], self._synonym(entry[3 + plural])
        if plural and case == "dat" and de[-1] not in "ns":
            de += "n"
        if self._chance(0.4):
            adjective_en, stem = self._pick(lexicon.ADJECTIVES)
            ending = (_WEAK if definite else _MIXED)[case].split()[slot]
            en, de = f"{adjective_en} {en}", f"{self._synonym(stem)}{ending} {de}"
        if definite:
            en, de = f"the {en}", f"{_DEFINITE[case].split()[slot]} {de}"
        elif plural:
            en, de = f"two {en}", f"zwei {de}"
        else:
            article = "an" if en[0] in "aeiou" else "a"
            en, de = f"{article} {en}", f"{_INDEFINITE[case].split()[slot]} {de}"
        if relative and self._chance(0.2):
            clause = self._predicate(plural, simple=True)
            en += f" that {clause.en}"
            de += f", {_RELATIVE.split()[slot]} {clause.verb_final},"
        return _Phrase(en, de, plural)

    def _pick(self, entries: list[list[str]]) -> list[str]:
        """Zipf's law, so that some words are rare."""
        return self.rng.choices(entries, [1 / (rank + 1) for rank in range(len(entries))])[0]

    def _synonym(self, words: str) -> str:
        choices = words.split("|")
        return choices[-1] if self._chance(0.25) else choices[0]

    def _chance(self, probability: float) -> bool:
        return self.rng.random() < probability


def _finish(text: str) -> str:
    text = " ".join(text.split()).replace(" in dem ", " im ").replace(" bei dem ", " beim ")
    return f"{text[0].upper()}{text[1:]}."
