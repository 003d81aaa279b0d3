"""The one pool of negatives that every weight is fitted against.

Z(x) is estimated by importance sampling: a candidate y counts exp R(x, y) / q(y).

- Samples come from the translator, and from each feature that can translate. q is their mixture
  (the balance heuristic of Veach and Guibas, 1995), for the reference too. From the translator
  alone, the fit would meet only its mistakes, and give all the weight to the other networks.
- Corrupted references and given machine translations were not drawn from any q. Each takes the
  reference's, so that it weighs exp(R(x, y) - R(x, y*)) beside it.
- An omission weighs exp(`MARGIN`) times more for each token lost (softmax-margin: Gimpel and Smith,
  2010). Likelihood alone forgives it, since a rare word is always hard to guess.
"""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

import numpy as np
import torch

from irl.corruptions import KINDS, Corrupter
from irl.trajectories import expert_paths
from irl.weights import Candidates
from nmt_env.rewards.features.base import Texts
from nmt_env.rewards.learned import LearnedReward, Reading
from nmt_env.rewards.refit import sample_episodes
from nmt_env.toolkit.models.hardware import default_device, mixed_precision
from nmt_env.toolkit.search.decoding import closed
from nmt_env.toolkit.search.paths import score_paths
from nmt_env.toolkit.text.corpus import Pair, sides
from nmt_env.toolkit.text.lines import clean
from nmt_env.toolkit.text.vocabulary import Tokens
from nmt_env.toolkit.training.examples import encode_pairs, short_enough

Fold = tuple[LearnedReward, Sequence[Pair]]  # a reward, and pairs that it did not train on
Negatives = Mapping[str, Sequence[str]]  # machine translations, by source

SAMPLES = 8  # for each source, from each network
OMISSIONS = ("truncated", "gap")
MARGIN = 3.0  # nats


@dataclass(frozen=True)
class Pool:
    reward: LearnedReward
    pairs: list[Pair]
    candidates: Candidates
    neighbours: Reading  # each reference, then its corruptions and machine translations
    kinds: list[str]  # of each of those

    @property
    def never_negative(self) -> set[str]:
        """The features for which higher is better."""
        parts = self.reward.parts
        return {"steps"} | {n for part in parts for n in part.names if n not in part.either_sign}


def usable(reward: LearnedReward, pairs: Sequence[Pair], split: str = "held_out") -> list[Pair]:
    """The distinct pairs that are short enough to train on."""
    return list(
        short_enough(reward.vocabulary, pairs, split) if reward.steps else dict.fromkeys(pairs)
    )


def quickly(reward: LearnedReward) -> AbstractContextManager:
    return mixed_precision(reward.network.device if reward.steps else default_device())


def build_pool(
    reward: LearnedReward, pairs: Sequence[Pair], seed: int = 0, negatives: Negatives | None = None
) -> Pool:
    pairs = usable(reward, pairs)
    experts, machine = pairs, {clean(source): own for source, own in (negatives or {}).items()}
    if reward.steps:  # The expert's episode ends at the length cap, as any other does.
        whole = encode_pairs(reward.vocabulary, pairs)
        rows = zip(pairs, whole, expert_paths(reward.vocabulary, whole), strict=True)
        decode = reward.vocabulary.decode
        experts = [p if cut == full else Pair(p.source, *decode(cut[1:])) for p, full, cut in rows]
    corrupter = Corrupter(experts, seed)
    groups = [
        [
            ("reference", pair.target),
            *corrupter.each(pair, (*KINDS, "gap", "gap")),
            *(("machine", t) for t in machine.get(pair.source, ()) if clean(t) != pair.target),
        ]
        for pair in experts
    ]
    sources = [pair.source for pair, group in zip(pairs, groups, strict=True) for _ in group]
    neighbours = reward.read(sources, [text for group in groups for _, text in group])
    with quickly(reward):
        counts = reward.counts(neighbours)
    candidates = Candidates.of(counts, [[0.0] * len(group) for group in groups])
    kinds = [kind for group in groups for kind, _ in group]
    if reward.steps:
        lengths = candidates.features[..., reward.feature_names.index("length")]
        lost = (lengths[:, :1] - lengths)[candidates.valid].clamp(min=0)
        candidates.log_q[candidates.valid] = (
            -MARGIN * lost * torch.from_numpy(np.isin(kinds, OMISSIONS))
        )
        candidates = candidates.joined(_drawn(reward, pairs, seed))
    return Pool(reward, pairs, candidates, neighbours, kinds)


def episode_candidates(
    reward: LearnedReward,
    pairs: Sequence[Pair],
    groups: Sequence[Sequence[Tokens]],
    log_q: Sequence[Sequence[float]],
) -> Candidates:
    """Each expert's path and then its group's, with the features that the environment pays."""
    vocabulary = reward.vocabulary
    experts = expert_paths(vocabulary, encode_pairs(vocabulary, pairs))
    rows = [
        (pair.source, closed(path, vocabulary.eos))
        for pair, (_, expert), group in zip(pairs, experts, groups, strict=True)
        for path in (expert, *group)
    ]
    sources, paths = map(list, zip(*rows, strict=True))
    with quickly(reward):
        return Candidates.of(reward.features(sources, vocabulary.decode(paths), paths), log_q)


def _drawn(reward: LearnedReward, pairs: list[Pair], seed: int) -> Candidates:
    """Samples from the translator, and from each feature that offers some."""
    scorer, vocabulary, sources = reward.network.scorer(), reward.vocabulary, sides(pairs)[0]
    device = reward.network.device
    with torch.random.fork_rng([device] if device.type == "cuda" else []), quickly(reward):
        torch.manual_seed(seed)
        drawn = sample_episodes(scorer, pairs, SAMPLES, vocabulary.max_tokens // 2)
        offered = {part.names[0]: part.samples(sources, SAMPLES) for part in reward.parts}
    groups, log_p = [[*(own.actions or ())] for own in drawn], [[*own.log_q] for own in drawn]
    for samples in filter(None, offered.values()):
        texts = Texts([s for s in sources for _ in range(SAMPLES)], [t for g in samples for t in g])
        encoded, paths = texts.tokens(vocabulary)
        with quickly(reward):
            scores = score_paths(scorer, encoded, paths)
        for index, (path, score) in enumerate(zip(paths, scores, strict=True)):
            groups[index // SAMPLES].append(path)
            log_p[index // SAMPLES].append(score)
    candidates = episode_candidates(reward, pairs, groups, log_p)
    others = [reward.feature_names.index(name) for name, samples in offered.items() if samples]
    mixture = torch.cat([candidates.log_q[..., None], candidates.features[..., others]], dim=-1)
    return replace(candidates, log_q=mixture.logsumexp(-1))
