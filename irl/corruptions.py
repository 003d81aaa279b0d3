"""Bad translations made from good ones: outputs that a beam never visits but a policy finds."""

from collections import Counter
from collections.abc import Sequence
from random import Random

import regex

from nmt_env.toolkit.text.corpus import Pair

KINDS = ("empty", "generic", "copied", "misaligned", "repeated", "truncated", "swapped", "gap")
# Only the probe makes these. No weight is fitted against them.
UNSEEN = ("halved", "no_modifier", "no_last_phrase", "padded", "reordered")
_FINAL_PUNCTUATION = regex.compile(r"(.*?)([\p{Punctuation}\s]*)", regex.DOTALL)


class Corrupter:
    """Draws other lines, words and one generic sentence from the targets of `pairs`."""

    def __init__(self, pairs: Sequence[Pair], seed: int = 0) -> None:
        self._rng = Random(seed)
        self._targets = [pair.target for pair in pairs]
        # Scripts written without spaces are corrupted by the character.
        spaces = sum(text.count(" ") for text in self._targets)
        self._joiner = " " if 20 * spaces > sum(map(len, self._targets)) else ""
        words = [word for text in self._targets for word in self._split(text)]
        counts = Counter(words)
        # Content words: what is left after the commonest words, which make up 45% of the text.
        self._function_words, covered = set[str](), 0
        for word, count in counts.most_common():
            if (covered := covered + count) > 0.45 * len(words):
                break
            self._function_words.add(word)
        self._content = [word for word in words if self._is_content(word)]
        # Whether nouns are capitalised, as in German.
        self._capitals = 3 * sum(word[0].isupper() for word in self._content) > len(self._content)
        # Boilerplate, if many sources share a target. Else short, and made of common words.
        ((self._generic, shared),) = Counter(t for _, t in dict.fromkeys(pairs)).most_common(1)
        if shared < max(3, len(pairs) / 100):
            self._generic = min(
                self._targets, key=lambda t: sum(counts[w] ** -0.25 for w in self._split(t))
            )

    def corrupt(self, pair: Pair, kind: str) -> str | None:
        """None where this kind cannot change the target."""
        words, join = self._split(pair.target), self._joiner.join
        match kind:
            case "empty":
                text = ""
            case "generic":
                text = self._generic
            case "copied":
                text = pair.source
            case "misaligned":
                text = self._rng.choice(self._targets)
            case "repeated":
                start = self._rng.randrange(max(1, len(words) - 2))
                text = join(words[:start] + 2 * words[start : start + 3] + words[start:])
            case "truncated":
                text = join(words[: len(words) // 2])
            case "swapped":
                text = join(self._swap(words))
            case "gap":
                size = self._rng.randint(2, 3)
                start = self._rng.randrange(max(1, len(words) - size))
                text = join(words[:start] + words[start + size :]) or pair.target
            case _:
                body, stop = _FINAL_PUNCTUATION.fullmatch(pair.target).groups()
                changed = self._subtly(self._split(body), kind)
                text = join(changed).rstrip(",") + stop if changed else pair.target
        return None if text == pair.target else text

    def each(self, pair: Pair, kinds: Sequence[str] = KINDS) -> list[tuple[str, str]]:
        """Each kind that can change the target, with its text."""
        return [(kind, text) for kind in kinds if (text := self.corrupt(pair, kind)) is not None]

    def _subtly(self, words: list[str], kind: str) -> list[str] | None:
        """The words before the final stop, changed so that the sentence stays fluent if it can."""
        match kind:
            case "halved":
                return words[: len(words) // 2]
            case "no_modifier":  # An uncapitalised content word before another: often an adjective.
                places = [i for i in range(1, len(words) - 1) if self._modifies(*words[i : i + 2])]
                place = self._rng.choice(places) if places else None
                return None if place is None else words[:place] + words[place + 1 :]
            case "no_last_phrase":
                return words[: self._last_phrase(words)]
            case "padded":
                other = self._split(
                    _FINAL_PUNCTUATION.fullmatch(self._rng.choice(self._targets))[1]
                )
                return words + other[self._last_phrase(other) :]
            case "reordered":
                at = self._rng.randrange(1, max(2, len(words) - 1))
                return words[:at] + words[at : at + 2][::-1] + words[at + 2 :]
        raise ValueError(f"unknown corruption {kind!r}")

    def _modifies(self, word: str, following: str) -> bool:
        noun = following not in self._function_words and following[0].isupper() == self._capitals
        return noun and self._is_content(word) and not word[0].isupper()

    def _last_phrase(self, words: list[str]) -> int:
        """Where the last run of function words before a content word starts. 0 if none does."""
        common = [word in self._function_words and not word[0].isupper() for word in words]
        starts = [i for i in range(2, len(words) - 1) if common[i] and not common[i - 1]]
        return max(starts, default=0)

    def _swap(self, words: list[str]) -> list[str]:
        """Replace one content word by another that is capitalised alike."""
        places = [index for index, word in enumerate(words) if self._is_content(word)]
        if places and self._content:
            place = self._rng.choice(places)
            for other in self._rng.choices(self._content, k=20):
                if other != words[place] and other[0].isupper() == words[place][0].isupper():
                    return [*words[:place], other, *words[place + 1 :]]
        return words

    def _is_content(self, word: str) -> bool:
        return word not in self._function_words and word[0].isalpha() and word[-1] not in ".,;:!?"

    def _split(self, text: str) -> list[str]:
        return text.split() if self._joiner else list(text)
