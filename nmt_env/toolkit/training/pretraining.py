"""Locally normalised training of a network on the references."""

from functools import partial

import torch
from torch import Tensor

from nmt_env.toolkit.models.builtin import BuiltinNetwork, NetworkConfig
from nmt_env.toolkit.models.hardware import default_device, mixed_precision
from nmt_env.toolkit.models.network import Network
from nmt_env.toolkit.search.beam import n_best
from nmt_env.toolkit.search.paths import score_paths
from nmt_env.toolkit.search.translation import BEAM, MARGIN, by_length_penalty, translate
from nmt_env.toolkit.text.corpus import Corpus, Pair
from nmt_env.toolkit.text.segments import by_sentence
from nmt_env.toolkit.text.vocabulary import SubwordVocabulary, Vocabulary
from nmt_env.toolkit.training import ranks
from nmt_env.toolkit.training.checkpoint import Checkpoint
from nmt_env.toolkit.training.config import PretrainConfig, default_vocabulary_size
from nmt_env.toolkit.training.examples import (
    BatchStream,
    Example,
    backward_parts,
    training_examples,
)
from nmt_env.toolkit.training.likelihood import pairs_nll
from nmt_env.toolkit.training.loop import Budget, Workspace, drive
from nmt_env.toolkit.training.optimiser import Optimiser
from nmt_env.toolkit.training.selection import Best, DevSet, Evaluation
from nmt_env.toolkit.training.supervised import Supervised

LENGTH_PENALTIES = (1.0, 0.6, 0.8, 1.2, 1.5)  # the first wins a tie
TUNING_PAIRS = 200  # of dev, where a large model makes each dear


def learn_vocabulary(corpus: Corpus, size: int | None = None) -> SubwordVocabulary:
    """One vocabulary for both languages."""
    texts = [text for pair in corpus.train for text in pair]
    return SubwordVocabulary.train(texts, default_vocabulary_size(corpus) if size is None else size)


def new_network(
    corpus: Corpus, config: PretrainConfig | None = None, vocabulary: Vocabulary | None = None
) -> BuiltinNetwork:
    """An untrained network, sized for the corpus."""
    config = (config or PretrainConfig()).sized_for(corpus)
    vocabulary = vocabulary or learn_vocabulary(corpus, config.vocabulary_size)
    assert config.width and config.layers and config.dropout is not None
    shape = NetworkConfig(
        architecture=config.architecture,
        width=config.width,
        layers=config.layers,
        dropout=config.dropout,
    )
    torch.manual_seed(config.seed)
    return BuiltinNetwork(shape, vocabulary, corpus.languages).to(default_device())


def resolve_for(network: Network, corpus: Corpus, config: PretrainConfig) -> PretrainConfig:
    """The settings with the defaults that suit this kind of network."""
    built_in = isinstance(network, BuiltinNetwork)
    return config.sized_for(corpus) if built_in else config.for_fine_tuning(corpus)


def pretrain(
    network: Network,
    corpus: Corpus,
    config: PretrainConfig | None = None,
    workspace: Workspace | None = None,
    *,
    judge_start: bool = False,
) -> Best:
    """Train a translator in place, keep its best state on dev, and tune its length penalty.

    Args:
        judge_start: whether the network as it was given may be the best.
    """
    config = resolve_for(network, corpus, config or PretrainConfig())
    pairs = corpus.train
    if not isinstance(network, BuiltinNetwork):  # It was trained on single sentences.
        pairs = by_sentence(pairs, corpus.languages)
    pairs = network.adapt_to(pairs)
    network.dropout_rate, examples = (
        config.dropout or 0.0,
        training_examples(network.vocabulary, pairs),
    )
    dev = DevSet(network, corpus.dev) if corpus.dev else None
    workspace = workspace or Workspace("pretraining")
    best = train_locally(network, examples, dev, config, workspace, judge_start)
    if dev:
        network.length_penalty = ranks.from_writer(lambda: tune_length_penalty(network, corpus.dev))
    return best


def train_locally(
    network: Network,
    examples: list[Example],
    dev: DevSet | list[Example] | None,
    config: PretrainConfig,
    workspace: Workspace,
    judge_start: bool = False,
) -> Best:
    """Maximise likelihood. A `DevSet` selects by greedy translation, a list by likelihood.
    With neither, the last state is kept."""
    assert config.batch_size and config.epochs is not None, "call sized_for first"
    batches = BatchStream(examples, config.batch_size, config.seed)

    def loss(examples: list[Example], progress: float) -> tuple[Tensor, dict[str, float]]:
        with mixed_precision(network.device):
            return pairs_nll(network.train(), examples), {}

    def evaluate() -> Evaluation:
        if isinstance(dev, DevSet):
            return dev.evaluate(lambda sources: translate(network, sources, 1, strict=False))
        sources, targets = zip(*(dev or ()), strict=True)
        with mixed_precision(network.device):
            loss = -sum(score_paths(network.scorer(), sources, targets)) / sum(map(len, targets))
        return Evaluation({"loss": loss}, -loss)

    optimiser = optimiser_for(
        network, config.learning_rate or 0.0, Checkpoint(workspace.checkpoint)
    )
    parts = partial(backward_parts, network)
    job = Supervised(network, optimiser, batches, loss, evaluate, config.seed, parts=parts)
    budget = Budget(round(config.epochs * batches.per_epoch), config.minutes)
    evaluations = (6 if isinstance(network, BuiltinNetwork) else 3) * bool(dev)
    return drive(
        job, budget, workspace, evaluations=evaluations, judge_start=judge_start and bool(dev)
    )


def optimiser_for(network: Network, rate: float, checkpoint: Checkpoint) -> Optimiser:
    """A pretrained model gets AdamW at relative rates, and keeps its embeddings.

    Before 0.4 it trained as ours do, with Muon as a second part, and such a checkpoint goes on so.
    """
    saved = None if isinstance(network, BuiltinNetwork) else checkpoint.load()
    if isinstance(network, BuiltinNetwork) or (saved and len(saved["optimiser"]["parts"]) == 2):
        return Optimiser(network, rate)
    network.freeze_embeddings()
    return Optimiser(network, rate, muon=False, weight_decay=0.0, relative=True)


def tune_length_penalty(network: Network, pairs: list[Pair], beam: int = BEAM) -> float:
    """The exponent that gives the best dev BLEU. The search itself does not depend on it."""
    dev = DevSet(network, pairs if isinstance(network, BuiltinNetwork) else pairs[:TUNING_PAIRS])
    with mixed_precision(network.device):
        sources = [source for source, _ in dev.examples]
        lists = n_best([network.scorer()], sources, beam, margin=MARGIN)

    def bleu(exponent: float) -> float:
        rank = by_length_penalty(exponent)
        best = [max(paths, key=lambda path: rank([], [path], [])[0]).tokens for paths in lists]
        return dev.judge(network.vocabulary.decode(best)).scores["bleu"]

    return max(LENGTH_PENALTIES, key=bleu)
