"""Which language a code, a name or a column's label means. langcodes knows them all."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import product

import langcodes
from langcodes import Language
from language_data.names import code_to_names

# Labels that name a side and no language: those of the source, then those of the target.
_SIDES = (("source", "src", "original"), ("target", "tgt", "trg", "translation"))
_FILLER = ("text", "sentence", "segment")
_SIDE_ONLY = 1000  # a distance beyond that of any two tags


@lru_cache(maxsize=1024)
def identify(label: str) -> Language | None:
    """The language of `de`, `deu_Latn`, `Deutsch`, `German (Austria)` or `target_de`."""
    label = _without(label, (*_FILLER, *_SIDES[0], *_SIDES[1]))
    name, _, variety = (part.strip(" )]") for part in label.replace("[", "(").partition("("))
    language = _from_code(name) or _from_name(name)
    if not language or not variety:
        return language
    if (coded := _from_code(variety)) and coded.language == language.language:
        return coded
    for kind in ("script", "territory"):
        with suppress(LookupError):
            return language.update(Language.find_name(kind, variety))
    return language


def script_of(language: str) -> str:
    """The ISO 15924 code of the script that a language is given in, or usually written in."""
    return (identify(language) or Language.make()).maximize().script or "Latn"


def distance(label: str, language: str) -> int | None:
    """0 for the very same code, and more for a variety of it. None if `label` is another
    language, or if the two name different scripts or regions."""
    if label.strip().lower() == language.lower():
        return 0
    found, wanted = identify(label), identify(language)
    if not found or not wanted or langcodes.tag_distance(_bare(wanted), _bare(found)) > 1:
        return None
    if found.territory and wanted.territory and found.territory != wanted.territory:
        return None
    specific = all(one.script or one.territory for one in (found, wanted))
    if specific and found.maximize().script != wanted.maximize().script:
        return None
    return 1 + langcodes.tag_distance(wanted, found)


@lru_cache(maxsize=1024)
def pick(labels: tuple[str, ...], languages: Sequence[str]) -> tuple[int | None, ...]:
    """For each language, source first, the index of the label that fits it best, or None.
    Labels such as `source` and `target` fit too, but less well than a language's name."""
    options = []
    for language, side in zip(languages, _SIDES, strict=False):
        costs: dict[int | None, int] = {None: 10 * _SIDE_ONLY}
        for index, label in enumerate(labels):
            if (cost := distance(label, language)) is not None:
                costs[index] = cost
            elif (word := _without(label, _FILLER).lower()) in side:
                costs[index] = _SIDE_ONLY + side.index(word)
        options.append(costs.items())
    choices = [
        (sum(cost for _, cost in choice), tuple(index for index, _ in choice))
        for choice in product(*options)
        if len(choice) == 1 or choice[0][0] is None or choice[0][0] != choice[1][0]
    ]
    return min(choices, key=lambda choice: choice[0])[1]


def is_well_known(label: str) -> bool:
    """Whether `label` plainly names a language. Most words of three letters are also the code of
    one, so such a code alone does not count unless the language has a two-letter code as well."""
    language = identify(label)
    return language is not None and (len(_bare(language)) == 2 or bool(language.script))


def order_in(name: str, languages: Sequence[str]) -> int:
    """1 if `name` is the pair, as `en-de` or `eng_deu` is; -1 if it is the reverse; else 0."""
    if re.fullmatch("[a-z]+[-_][A-Z]{2}", name):  # `ca-ES` is Catalan of Spain.
        return 0
    for hyphen in re.finditer("[-_]", name):
        found = pick((name[: hyphen.start()], name[hyphen.end() :]), languages)
        if found in ((0, 1), (1, 0)):
            return 1 if found == (0, 1) else -1
    return 0


def _bare(language: Language) -> str:
    return language.prefer_macrolanguage().language or "und"


def _without(label: str, words: Sequence[str]) -> str:
    pattern = rf"(?<![^\W_])(?:{'|'.join(words)})s?(?![^\W_])"
    return re.sub(pattern, "", label, flags=re.IGNORECASE).strip(" _-:()[]")


def _from_code(code: str) -> Language | None:
    # BCP 47 allows more subtags, but `en-de-v2` or `no-one` is hardly meant as a language.
    shaped = re.fullmatch(r"(?ai)[a-z]{2,3}([-_][a-z]{4})?([-_]([a-z]{2}|\d{3}))?", code)
    if not shaped or not langcodes.tag_is_valid(code):
        return None
    language = Language.get(code)
    return language.update_dict({"territory": None}) if language.territory == "XX" else language


def _from_name(name: str) -> Language | None:
    """langcodes also finds English in "English is hard", so every word must be part of a name."""
    if len(name) > 40 or not re.fullmatch(r"[^.!?,;\d]+", name):
        return None
    try:
        language = langcodes.find(name)
    except LookupError:
        return None
    names = " ".join([*code_to_names(str(language)).values(), language.display_name()])
    known, words = (set(re.findall(r"\w+", text.casefold())) for text in (names, name))
    return language if words <= known else None
