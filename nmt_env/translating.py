"""Translating with whatever the user has: a network, a reward, or the name of either."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import inf
from pathlib import Path
from typing import Any

from nmt_env.rewards.folder import is_reward_folder, load_reward
from nmt_env.rewards.learned import REWARD_BEAM, LearnedReward
from nmt_env.toolkit.errors import InputError, require_at_least, require_beam
from nmt_env.toolkit.fast.int8 import allowed as int8_allowed
from nmt_env.toolkit.models.folder import load_network, within_run
from nmt_env.toolkit.models.network import Network
from nmt_env.toolkit.search.translation import (
    BEAM,
    MARGIN,
    Translation,
    by_length_penalty,
    ranked_translations,
)
from nmt_env.toolkit.text.corpus import format_pair

Model = Network | LearnedReward | str | Path


def translate(
    model: Model, texts: Sequence[str], beam: int | None = None, **options: Any
) -> list[str]:
    """The best translation of each text. `searcher` describes the options."""
    return [best.text for best, *_ in searcher(model, beam=beam, **options)(texts)]


def n_best(
    model: Model, texts: Sequence[str], n: int = 5, **options: Any
) -> list[list[Translation]]:
    """Up to `n` distinct (text, score) for each text, best first. Takes `searcher`'s options."""
    return [found[:n] for found in searcher(model, n=n, **options)(texts)]


def searcher(
    model: Model,
    *,
    n: int = 1,
    beam: int | None = None,
    margin: float | None = None,
    rerank: LearnedReward | str | Path | None = None,
    own_weight: float = 0.0,
    length_penalty: float | None = None,
    pair: str | None = None,
    features: Mapping[str, Any] | None = None,
    split: bool = True,
    strict: bool = True,
    int8: bool = False,
) -> Callable[..., list[list[Translation]]]:
    """Load what is named, and return a function from texts to their `ranked_translations`.

    Args:
        n: how many translations are wanted. The default beam is at least this wide.
        margin: drop a prefix that scores this far below the beam's best. By default `MARGIN`
            or a reward's own, and no limit where several translations are wanted or reranked.
        rerank: rank by this reward's R plus `own_weight` times the model's own score.
        length_penalty: for a network that ranks alone. By default, its own.
        pair, features: for loading, as in `load_reward`.
        split, strict: as in `ranked_translations`.
        int8: on an x86 CPU, round a large model's products to 8 bits, which is faster.
    """
    require_beam(n)
    require_beam(n if beam is None else beam)
    require_at_least(0, own_weight=own_weight)
    if margin is not None and not margin >= 0:
        raise InputError(f"margin must be at least 0, got {margin}")
    ranker = None if length_penalty is None else by_length_penalty(length_penalty)
    if isinstance(model, str | Path):
        name = within_run(model, "policy")
        is_reward = is_reward_folder(name)
        model = load_reward(name, pair, features) if is_reward else load_network(name, pair)
    if not isinstance(model, Network | LearnedReward):
        raise TypeError(f"expected a network, a reward or a path, got {type(model).__name__}")
    by_reward = isinstance(model, LearnedReward) or rerank is not None
    if ranker and by_reward:
        raise InputError("a reward ranks without a length penalty")

    scorer = model.scorer()
    if isinstance(rerank, str | Path):
        pair = format_pair(scorer.network.languages)
        rerank = load_reward(within_run(rerank, "reward"), pair, features)
    if rerank is not None:
        ranker = rerank.reranker(own_weight)
    elif isinstance(model, LearnedReward):
        ranker = model.rank_own
    else:
        ranker = ranker or by_length_penalty(model.length_penalty)
    beam = beam or max(n, REWARD_BEAM if by_reward else BEAM)
    if margin is None:
        own = model.margin if isinstance(model, LearnedReward) else MARGIN
        margin = own if n == 1 and rerank is None else inf
    search = partial(
        ranked_translations, scorer, ranker, beam=beam, margin=margin, split=split, strict=strict
    )
    return int8_allowed(int8)(search)
