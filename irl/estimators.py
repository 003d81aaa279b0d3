"""Estimators of Z: each picks the paths that the gold path is compared with, gold first."""

from collections.abc import Sequence
from itertools import accumulate, product

import torch
from torch import Tensor

from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.models.network import Scorer, State
from nmt_env.toolkit.search.beam import Beam, beam_search
from nmt_env.toolkit.search.decoding import length_cap
from nmt_env.toolkit.search.paths import Paths, action_scores, score_each_step
from nmt_env.toolkit.text.vocabulary import Tokens, Vocabulary

MAX_ENUMERATED = 20_000


def beam_candidates(
    scorer: Scorer,
    sources: Sequence[Tokens],
    golds: Sequence[Tokens],
    width: int,
    *,
    max_violation: bool = False,
    max_length: int | None = None,
    state: State | None = None,
) -> tuple[list[list[Tokens]], list[bool]]:
    """The gold prefix and the beam at one step j, and whether all of gold survived.

    Early update (Collins and Roark, 2004) takes the step at which gold falls out. Max-violation
    (Huang et al., 2012) takes the step from there on at which the beam leads gold by most.
    """
    stop_with = None if max_violation else golds
    states = [state] if state else None
    beams = beam_search(
        [scorer], sources, width, max_length=max_length, gold=stop_with, states=states
    )
    survived = [beam.survival(gold) for beam, gold in zip(beams, golds, strict=True)]
    steps = [min(length + 1, len(gold)) for length, gold in zip(survived, golds, strict=True)]
    if max_violation:
        steps = list(
            map(_worst_step, beams, score_each_step(scorer, sources, golds), steps, strict=True)
        )
    whole = [length == len(gold) for length, gold in zip(survived, golds, strict=True)]
    return list(map(_rivals, beams, golds, steps, strict=True)), whole


def _rivals(beam: Beam, gold: Tokens, step: int) -> list[Tokens]:
    """Prefixes meet prefixes of their length, and finished paths meet finished paths."""
    paths = beam.prefixes(step) if step < len(gold) else []
    if paths:
        gold = gold[:step]
    return [gold, *(path.tokens for path in paths or beam.finished() if path.tokens != gold)]


def _worst_step(beam: Beam, gold_steps: list[float], first: int) -> int:
    totals = [0.0, *accumulate(gold_steps)]

    def violation(step: int) -> float:
        paths = beam.prefixes(step) if step < len(gold_steps) else beam.finished()
        return paths[0].score - totals[step] if paths else -torch.inf

    return max(range(first, len(totals)), key=violation)


def all_paths(vocabulary: Vocabulary, max_length: int) -> list[Tokens]:
    """Every episode of at most `max_length` actions, closed by the end token."""
    words = sorted(set(range(vocabulary.size)) - {vocabulary.eos, *vocabulary.banned})
    lengths = range(max_length + 1)
    if sum(len(words) ** length for length in lengths) > MAX_ENUMERATED:
        raise InputError(f"exact Z lists every path, and here there are over {MAX_ENUMERATED}")
    return [[*path, vocabulary.eos] for n in lengths for path in product(words, repeat=n)]


@torch.no_grad()
def sampling_log_probs(
    scorer: Scorer, hidden: Tensor, sources: Sequence[Tokens], paths: Paths, max_length: int | None
) -> Tensor:
    """(B, K) log q of paths under `sample`, which at the length cap ends with certainty."""
    caps = [length_cap(scorer.network.vocabulary, source, max_length) for source in sources]
    steps = torch.arange(hidden.shape[2], device=hidden.device)
    free = steps < steps.new_tensor(caps)[:, None, None]
    return (action_scores(scorer, hidden, paths) * free).sum(-1)
