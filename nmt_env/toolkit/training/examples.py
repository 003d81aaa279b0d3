"""Encoded training pairs, and the order in which they are batched."""

import logging
from collections.abc import Sequence

import numpy as np

from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.models.network import Network
from nmt_env.toolkit.search.batching import length_batches
from nmt_env.toolkit.text.corpus import Pair, sides
from nmt_env.toolkit.text.vocabulary import Tokens, Vocabulary

logger = logging.getLogger(__name__)

Example = tuple[Tokens, Tokens]
TRAINING_TOKENS = 256  # longer pairs are skipped in training
GPU_PASSES = 8  # A GPU needs this many times a CPU's tokens to be kept busy.


def encode_pairs(vocabulary: Vocabulary, pairs: Sequence[Pair]) -> list[Example]:
    sources, targets = sides(pairs)
    return list(
        zip(vocabulary.encode(sources, source=True), vocabulary.encode(targets), strict=True)
    )


def short_enough(vocabulary: Vocabulary, pairs: Sequence[Pair], split: str) -> dict[Pair, Example]:
    """The distinct pairs that fit in training, with their tokens. The others are counted."""
    limit = min(TRAINING_TOKENS, vocabulary.max_tokens)
    encoded = dict(zip(pairs, encode_pairs(vocabulary, pairs), strict=True))
    kept = {pair: tokens for pair, tokens in encoded.items() if max(map(len, tokens)) <= limit}
    if not kept:
        raise InputError(f"every pair in {split} is longer than the limit of {limit} tokens")
    if skipped := sum(pair not in kept for pair in pairs):
        logger.warning("%s: skipped %d pairs longer than %d tokens", split, skipped, limit)
    return kept


def training_examples(vocabulary: Vocabulary, pairs: Sequence[Pair]) -> list[Example]:
    kept = short_enough(vocabulary, pairs, "train")
    return [kept[pair] for pair in pairs if pair in kept]


def shuffled_indices(
    examples: Sequence[Example], size: int, rng: np.random.Generator
) -> list[list[int]]:
    """One epoch, in random batches of similar source and target length."""
    source, target = np.array([(len(s), len(t)) for s, t in examples]).T
    band = target // 2
    # Sources run up one band of target lengths and down the next, so neighbours stay alike.
    order = np.lexsort((rng.random(len(examples)), np.where(band % 2, -source, source), band))
    lengths = np.maximum(source, target).tolist()
    batches = length_batches(order.tolist(), lengths, size, 64 * size)
    return [batches[b] for b in rng.permutation(len(batches))]


def backward_parts(
    network: Network, examples: Sequence[Example], paths: int = 1
) -> list[list[int]]:
    """A batch's indices, in parts whose gradients are taken in turn to bound the memory.

    Args:
        paths: how many targets each example stands for.
    """
    indices, lengths = list(range(len(examples))), [max(map(len, own)) for own in examples]
    if not network.pass_tokens:
        return [indices] if indices else []
    most = network.pass_tokens * (1 if network.device.type == "cpu" else GPU_PASSES)
    order = sorted(indices, key=lengths.__getitem__)
    return list(map(sorted, length_batches(order, lengths, len(indices), most // paths)))


class BatchStream:
    """Epoch after epoch of batches. Each depends only on the seed and the step."""

    def __init__(self, examples: Sequence[Example], size: int, seed: int) -> None:
        self._examples, self._size, self._seed = examples, size, seed
        self._epoch, self._batches = 0, self._shuffle(0)
        self.per_epoch = len(self._batches)

    def __getitem__(self, step: int) -> list[Example]:
        epoch, index = divmod(step, self.per_epoch)
        if epoch != self._epoch:
            self._epoch, self._batches = epoch, self._shuffle(epoch)
        return [self._examples[row] for row in self._batches[index]]

    def _shuffle(self, epoch: int) -> list[list[int]]:
        rng = np.random.default_rng([self._seed, epoch])
        return shuffled_indices(self._examples, self._size, rng)
