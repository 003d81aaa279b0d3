"""What the filter sees of a pair: figures that do not fall with its length, as R does."""

from collections.abc import Sequence

import numpy as np

from nmt_env.rewards.features import JUDGES
from nmt_env.rewards.learned import LearnedReward
from nmt_env.toolkit.text.corpus import Pair, sides
from nmt_env.toolkit.text.vocabulary import Tokens, Vocabulary
from nmt_env.toolkit.training.examples import encode_pairs

# Beside the reward's own.
FILTER_FEATURES = (
    *("bias", "disagreement", "log length", "worst source word"),
    *(f"worst {name}" for name in ("steps", *JUDGES, "in both", "word", "before", "after")),
)
WINDOW = 40  # tokens: a longer line is judged in parts, or it would always hold a bad token


def worst(scores: Sequence[float] | np.ndarray) -> float:
    """The soft minimum -log sum exp -s of each window, averaged: (T,) -> ()."""
    windows = np.array_split(scores, -(-len(scores) // WINDOW))
    return -sum(np.logaddexp.reduce(-window) for window in windows) / len(windows)


def by_word(vocabulary: Vocabulary, tokens: Tokens, scores: np.ndarray) -> np.ndarray:
    """Add up each word's scores. Where words are not spaced, each token counts as one."""
    starts = [i for i, piece in enumerate(vocabulary.pieces(tokens)) if not (i and piece.isalpha())]
    return np.add.reduceat(scores, starts) if 6 * len(starts) >= len(tokens) else scores


def filter_features(reward: LearnedReward, pairs: Sequence[Pair]) -> dict[str, np.ndarray]:
    """(N,) each."""
    scores = reward.token_scores(*sides(pairs))
    counts = reward.features(*sides(pairs), scores)
    features = dict(zip(reward.feature_names, counts.T, strict=True))
    length, vocabulary = features.pop("length"), reward.vocabulary
    sources, targets = zip(*encode_pairs(vocabulary, pairs), strict=True)
    for name in features.keys() & {"steps", "right_to_left", "copied"}:
        features[name] = features[name] / length
    if "adequacy" in features:
        source_length = np.array(list(map(len, sources)))
        features["inadequate"] = features["inadequate"] / source_length
        features["adequacy"] = features["adequacy"] / source_length
        # Dual conditional cross-entropy (Junczys-Dowmunt, 2018): a true pair is about as easy
        # in one direction as in the other.
        features["disagreement"] = -np.abs(features["adequacy"] - features["steps"])
        own = reward.judges["adequacy"].vocabulary
        rows = zip(own.encode(sides(pairs)[0]), scores["adequacy"], strict=True)
        words = [by_word(own, tokens, np.array(row)) for tokens, row in rows]
        features["worst source word"] = np.array(list(map(worst, words)))
    features |= {f"worst {name}": np.array(list(map(worst, own))) for name, own in scores.items()}
    judge = reward.judges.get("right_to_left")
    if judge and judge.vocabulary.fingerprint == vocabulary.fingerprint:
        readings = zip(targets, scores["steps"], scores["right_to_left"], strict=True)
        both = [_worst_in_both(vocabulary, *reading) for reading in readings]
        features |= {name: np.array([row[name] for row in both]) for name in both[0]}
    window = length / np.ceil(length / WINDOW)
    return {**features, "log length": np.log(window), "bias": np.ones(len(pairs))}


def _worst_in_both(
    vocabulary: Vocabulary, tokens: Tokens, left: list[float], right: list[float]
) -> dict[str, float]:
    """Where reading from the left and from the right stumble on one place, or on neighbours.

    A rare turn of phrase surprises each direction where it meets it. A wrong word is one place.
    """
    forward, backward = np.array(left), np.array([0, *right[-2::-1], right[-1], 0])
    mean = (forward + backward[1:-1]) / 2
    return {
        "worst in both": worst(mean),
        "worst word": worst(by_word(vocabulary, tokens, mean)),
        "worst before": worst(forward + backward[:-2]),
        "worst after": worst(forward + backward[2:]),
    }
