"""A reward as a function for TRL's `GRPOTrainer` and `RLOOTrainer`. This does not import TRL."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from nmt_env.rewards.base import Reward
from nmt_env.rewards.features import TextFunction
from nmt_env.rewards.simple import as_reward
from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.models.folder import within_run
from nmt_env.toolkit.text.lines import clean

Completion = str | Sequence[Mapping[str, Any]]  # plain text, or the messages of a chat


def trl_reward(
    reward: str | Path | Reward | TextFunction,
    source_column: str = "source",
    *,
    reference_column: str = "reference",
    pair: str | None = None,
    features: Mapping[str, TextFunction] | None = None,
) -> Callable[..., list[Any]]:
    """R(source, completion), to pass as `reward_funcs`.

    The whole completion is taken as the translation, so any talk around it is paid as part of it.

    Args:
        reward: as for the environment: a reward or its folder, a MODEL, a metric or a function.
        source_column: the dataset's column that holds the source, without the prompt around it.
        reference_column: read only by the metrics, `bleu` and `chrf`.
    """
    named = within_run(reward, "reward") if isinstance(reward, str | Path) else reward
    paid = as_reward(named, pair, features)

    def translation(completions: Sequence[Completion], **columns: Any) -> list[float]:
        sources = _column(columns, source_column)
        needed = paid.needs_references
        references = _column(columns, reference_column) if needed else [None] * len(sources)
        return paid.total(sources, list(map(_text, completions)), references).tolist()

    return translation  # TRL logs it by this name.


def _column(columns: Mapping[str, Any], name: str) -> list[str]:
    if name not in columns:
        raise InputError(f"the reward needs a column named {name!r} in the dataset")
    return list(map(clean, columns[name]))


def _text(completion: Completion) -> str:
    if isinstance(completion, str):
        return clean(completion)
    answers = [own.get("content") or "" for own in completion if own["role"] == "assistant"]
    return clean(answers[-1] if answers else "")
