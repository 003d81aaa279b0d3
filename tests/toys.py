"""Problems small enough to enumerate, and slow, obvious oracles for them."""

from itertools import product
from random import Random

import torch

from nmt_env.toolkit.models.builtin import BuiltinNetwork, NetworkConfig
from nmt_env.toolkit.text.corpus import Corpus, Pair
from nmt_env.toolkit.text.vocabulary import Vocabulary


class Letters(Vocabulary):
    """Each space-separated letter is one token."""

    pad, eos, banned = 0, 2, [0, 1]

    def __init__(self, letters):
        self.letters = ["<pad>", "<s>", "</s>", *letters]
        self.size, self.fingerprint = len(self.letters), letters

    def encode(self, texts, *, source=False):
        return [[*map(self.letters.index, text.split()), self.eos] for text in texts]

    def pieces(self, tokens):
        return [self.letters[token] for token in tokens]

    def save(self, folder):
        raise NotImplementedError

    def _join(self, paths):
        return [" ".join(self.pieces(path)) for path in paths]


def tiny_network(architecture="recurrent", letters="ab", seed=0, width=16, dtype=torch.float64):
    torch.manual_seed(seed)
    config = NetworkConfig(architecture=architecture, width=width, layers=2, heads=2, dropout=0.1)
    network = BuiltinNetwork(config, Letters(letters), ("xx", "yy")).to(dtype)
    with torch.no_grad():
        network.embedding.weight.mul_(3)  # far from uniform, so that rankings are no accident
    return network


def every_path(vocabulary, max_length):
    """Every episode of at most `max_length` actions, closed by the end token."""
    words = range(3, vocabulary.size)
    return [[*path, 2] for n in range(max_length + 1) for path in product(words, repeat=n)]


def slow_steps(scorer, source, path):
    """Each step's score, from a fresh pass over one unpadded prefix."""
    network, scores = scorer.network, []
    for step, action in enumerate(path):
        inputs = torch.tensor([[[network.bos, *path[:step]]]])
        hidden, _ = network.decode(network.start([source]), inputs)
        scores.append(scorer.head(hidden[0, 0, -1])[action])
    return torch.stack(scores)


def cipher_corpus(pairs=400, seed=0):
    """Translate each of a to d into its capital."""
    rng = Random(seed)
    lines = [" ".join(rng.choices("abcd", k=rng.randint(2, 5))) for _ in range(pairs + 100)]
    rows = [Pair(line, line.upper()) for line in lines]
    return Corpus("cipher", ("xx", "yy"), rows[100:], rows[:50], rows[50:100])
