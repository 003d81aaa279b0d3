"""Learning the two linear probes of an encoder's feature, from references alone."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from random import Random

import torch
import torch.nn.functional as F
from torch import Tensor

from nmt_env.rewards.features.encoder import EncoderFeature, Probes
from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.models.hardware import default_device, mixed_precision
from nmt_env.toolkit.text.corpus import Pair, sides
from nmt_env.toolkit.text.lines import chunks
from nmt_env.toolkit.text.vocabulary import Tokens
lazy from nmt_env.toolkit.models.encoder import Encoder, Word

logger = logging.getLogger(__name__)

PROBE_PAIRS = 400  # at most: each is encoded seven times
PENALTY = 700.0  # on the squared weights of standardised states
FLOOR_SHARE = 0.75  # of the references' median cosine with the language direction


def learn_encoder_feature(
    encoder: Encoder, pairs: Sequence[Pair], seed: int = 0
) -> tuple[EncoderFeature, list[Pair]]:
    """The feature, and the pairs that it did not train on: at least half of them."""
    rng, distinct = Random(seed), list(dict.fromkeys(pairs))
    drawn = rng.sample(distinct, min(PROBE_PAIRS, len(distinct) // 2))
    words = [(encoder.words(pair.source), encoder.words(pair.target)) for pair in drawn]
    if not (words := list(filter(all, words))):
        raise InputError("an encoder's feature needs at least 2 distinct training pairs")
    logger.info("learning the encoder's probes on %d pairs", len(drawn))
    damager = Damager([target for _, target in words], rng)
    in_place, misplaced, differences = [], [], []
    with mixed_precision(default_device()):
        for chunk in chunks(drawn, 128):
            sources, targets = (encoder.encode(encoder.tokens(side)) for side in sides(chunk))
            differences += [b.early - a.early for a, b in zip(sources, targets, strict=True)]
            in_place.append(torch.cat([own.states[:, 0] for own in targets]))
        for damaged in chunks((own for pair in words for own in damager.each(*pair)), 512):
            rows = zip(encoder.encode([tokens for tokens, _ in damaged]), damaged, strict=True)
            misplaced.append(torch.cat([own.states[where, 0] for own, (_, where) in rows]))
    direction = torch.stack(differences).mean(0)
    floor = FLOOR_SHARE * F.cosine_similarity(torch.stack(differences), direction[None]).median()
    misfit = logistic_regression(torch.cat(in_place), torch.cat(misplaced))
    used = set(drawn)
    rest = [pair for pair in distinct if pair not in used]
    return EncoderFeature(encoder, Probes(misfit, direction, floor)), rest


class Damager:
    """Puts one word of a target out of place, and says where. It works on the encoder's words."""

    def __init__(self, targets: Sequence[Sequence[Word]], rng: Random) -> None:
        self._rng, self._words = rng, [word for target in targets for word in target]
        self._alike = defaultdict(list)
        for word in self._words:
            self._alike[_shape(word)].append(word)

    def each(self, source: list[Word], target: list[Word]) -> Iterator[tuple[Tokens, slice]]:
        """The damaged target's tokens, and which of them are out of place."""
        rng = self._rng
        long = [i for i, word in enumerate(target) if word.text.isalpha() and len(word.text) > 3]
        a, b, c, d = (rng.randrange(len(target)) for _ in range(4))
        swaps = [
            (target[:i], [rng.choice(self._alike[_shape(target[i])])], target[i + 1 :])
            for i in (a, rng.choice(long or range(len(target))))
        ]
        foreign = [word for word in source if word.text.isalpha() and word not in target]
        after_gap = target[d + rng.randint(1, 3) :]
        for before, odd, after in (
            *swaps,
            (target[:b], rng.sample(foreign, bool(foreign)), target[b + 1 :]),  # untranslated
            (target[:c], [rng.choice(self._words)], target[c:]),  # inserted
            (target[:d], after_gap[:1], after_gap[1:]),  # left out: the next word takes the blame
        ):
            if odd and [*before, *odd, *after] != target:
                start = len(_tokens(before))
                yield _tokens(before + odd + after), slice(start, start + len(odd[0].tokens))


def logistic_regression(negatives: Tensor, positives: Tensor) -> Tensor:
    """(N, D), (P, D) -> (D + 1,) weights and then the bias, with a penalty on the weights."""
    inputs = torch.cat([negatives, positives])
    labels = (torch.arange(len(inputs)) >= len(negatives)).float()
    mean = inputs.mean(0)
    scale = inputs.sub_(mean).std().clamp(min=1e-6)
    weights = torch.zeros(inputs.shape[1] + 1, requires_grad=True)
    optimiser = torch.optim.LBFGS([weights], max_iter=50, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        logits = inputs @ weights[:-1] / scale + weights[-1]
        total = F.binary_cross_entropy_with_logits(logits, labels, reduction="sum")
        total = total + PENALTY * weights[:-1].square().sum()
        total.backward()
        return total.detach()

    optimiser.step(loss)
    slopes = weights.detach()[:-1] / scale
    return torch.cat([slopes, weights.detach()[-1:] - mean @ slopes])


def _shape(word: Word) -> tuple[bool, bool, bool]:
    """A replacement of another shape would be too easy to find."""
    return word.text.isalpha(), word.text.istitle(), len(word.text) > 3


def _tokens(words: Sequence[Word]) -> Tokens:
    return [token for word in words for token in word.tokens]
