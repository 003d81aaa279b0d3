"""Training the networks that score a finished text."""

from dataclasses import replace

from irl.config import RewardConfig
from nmt_env.rewards.features import JUDGES
from nmt_env.toolkit.models.network import Network
from nmt_env.toolkit.text.corpus import Corpus
from nmt_env.toolkit.text.vocabulary import Vocabulary
from nmt_env.toolkit.training.config import PretrainConfig
from nmt_env.toolkit.training.examples import short_enough, training_examples
from nmt_env.toolkit.training.loop import Workspace
from nmt_env.toolkit.training.pretraining import new_network, train_locally
from nmt_env.toolkit.training.selection import DEV_PAIRS


def train_judge(
    name: str, corpus: Corpus, vocabulary: Vocabulary, config: RewardConfig, workspace: Workspace
) -> Network:
    """A small Transformer, so that its errors differ from the recurrent network's."""
    full = PretrainConfig(
        architecture="transformer", epochs=config.judge_epochs, seed=(config.seed + 2) % 2**32
    )
    full = full.sized_for(corpus)
    assert full.width and full.layers
    settings = replace(full, layers=full.layers - 1)
    if name == "adequacy":  # It has the smaller weight, and reads every candidate anew.
        settings = replace(settings, width=max(64, full.width // 24 * 16), dropout=0.1)
    network, view = new_network(corpus, settings, vocabulary), JUDGES[name]
    train = [view(*example) for example in training_examples(vocabulary, corpus.train)]
    dev = [
        view(*example)
        for example in short_enough(vocabulary, corpus.dev[:DEV_PAIRS], "dev").values()
    ]
    train_locally(network, train, dev, settings, workspace)
    if name == "adequacy":
        network.languages = corpus.languages[::-1]
    return network
