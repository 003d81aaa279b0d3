"""Tell a Hugging Face model its languages, in its own terms."""

import re
from collections.abc import Collection

from langcodes import Language, tag_is_valid

from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.text.languages import identify

# Folders before format 3 named only these languages to T5, and gave other codes as they were.
_FORMAT_2_NAMED = ["cs", "de", "en", "es", "fr", "it", "ja", "nl", "pt", "ro", "ru", "yo", "zh"]


def source_prefix(family: str, pieces: Collection[str], languages: tuple[str, str]) -> str:
    """What each source starts with: Marian's `>>deu<< `, MADLAD's `<2de> `, or T5's task."""
    written = {"marian": ">>{}<<", "t5": "<2{}>"}.get(family)
    if written is None:
        return ""
    tag = re.compile(written.format(r"([\w-]+)"))
    codes = [match[1] for match in map(tag.fullmatch, pieces) if match]
    if len(codes) > 1 or languages[1] in codes:
        return written.format(own_code(languages[1], codes)) + " "
    return _task(*map(_english_name, languages)) if family == "t5" else ""


def prefix_of_format_2(family: str, pieces: Collection[str], languages: tuple[str, str]) -> str:
    """Older folders do not record the prefix that they were trained with."""
    if family == "t5":
        return _task(*(_english_name(c) if c in _FORMAT_2_NAMED else c for c in languages))
    tag = f">>{languages[1]}<<"
    return f"{tag} " if family == "marian" and tag in pieces else ""


def own_code(language: str, codes: Collection[str]) -> str:
    """The model's code for a language: `zh` may be `zh`, `zh_CN`, `zho_Hans` or `cmn_Hans`."""
    if language in codes:
        return language
    wanted, known = _parse(language), {code: own for code in sorted(codes) if (own := _parse(code))}
    same = [code for code, own in known.items() if wanted and own.language == wanted.language]
    if wanted and same:
        likely = wanted.maximize()

        def fit(code: str) -> tuple[bool, ...]:
            own = known[code].maximize()
            named = code.startswith(f"{language}_")
            return (
                named,
                own.script == likely.script,
                own.territory == likely.territory,
                "_" in code,
            )

        best = max(same, key=fit)
        unspecific = len(same) == 1 and not (wanted.script or wanted.territory)
        if unspecific or known[best].maximize().script == likely.script:
            return best
    raise InputError(
        f"the model has no language {language!r}; "
        f"its codes include {', '.join(same or list(known)[:5])}"
    )


def _parse(code: str) -> Language | None:
    """Of a code or a name. Mandarin counts as Chinese, Bokmål as Norwegian, and so on."""
    if not (language := identify(code)):
        return None
    language = language.prefer_macrolanguage()
    return language.update_dict({"language": "no"}) if language.language == "nb" else language


def _english_name(code: str) -> str:
    """A name stays as it is, as does a code that is nobody's."""
    language = _parse(code) if tag_is_valid(code) else None
    return language.language_name("en") if language else code


def _task(source: str, target: str) -> str:
    return f"translate {source} to {target}: "
