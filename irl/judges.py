"""Training the networks that score a finished text."""

from collections.abc import Iterable
from dataclasses import replace

from irl.config import RewardConfig
from nmt_env.rewards.features import feature_class
from nmt_env.toolkit.models.network import Network
from nmt_env.toolkit.text.corpus import Corpus
from nmt_env.toolkit.text.vocabulary import Vocabulary
from nmt_env.toolkit.training.config import PretrainConfig
from nmt_env.toolkit.training.examples import Example, short_enough, training_examples
from nmt_env.toolkit.training.loop import Workspace
from nmt_env.toolkit.training.pretraining import new_network, train_locally
from nmt_env.toolkit.training.selection import DEV_PAIRS


def train_judge(
    name: str, corpus: Corpus, vocabulary: Vocabulary, config: RewardConfig, workspace: Workspace
) -> Network:
    """A small Transformer, so that its errors differ from the recurrent network's.

    With a finished checkpoint in `workspace`, this only reads it.
    """
    judge, seed = feature_class(name), (config.seed + 2) % 2**32
    full = PretrainConfig(architecture="transformer", epochs=config.judge_epochs, seed=seed)
    full = full.sized_for(corpus)
    assert full.width and full.layers
    settings = replace(full, layers=full.layers - 1)
    if judge.backwards:  # It encodes every candidate anew, so it is narrower.
        settings = replace(settings, width=max(64, full.width // 24 * 16), dropout=0.1)

    def viewed(examples: Iterable[Example]) -> list[Example]:
        turned = (example[::-1] if judge.backwards else example for example in examples)
        return [(read, judge.order(written)) for read, written in turned]

    network = new_network(corpus, settings, vocabulary)
    dev = short_enough(vocabulary, corpus.dev[:DEV_PAIRS], "dev").values()
    train = training_examples(vocabulary, corpus.train)
    train_locally(network, viewed(train), viewed(dev), settings, workspace)
    if judge.backwards:
        network.languages = corpus.languages[::-1]
    return network
