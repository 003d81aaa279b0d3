import io
import os
import shutil
import sys

import pytest
import torch
from hypothesis import settings
from nmt_cli.main import main
from stable_baselines3.common.utils import set_random_seed

from nmt_env.rewards.folder import BUILT_IN, load_reward
from nmt_env.toolkit.text.corpus import load_corpus

os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["OMP_NUM_THREADS"] = "1"  # for subprocesses: tiny models gain nothing from threads
torch.set_num_threads(1)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def seeded():
    set_random_seed(0)


@pytest.fixture(scope="session")
def corpus():
    return load_corpus()


@pytest.fixture(scope="session")
def reward():
    return load_reward()


@pytest.fixture
def reward_copy(tmp_path):
    return shutil.copytree(BUILT_IN, tmp_path / "moved")


@pytest.fixture(scope="session")
def small_folder(tmp_path_factory, corpus):
    """A slice of the built-in corpus, as a corpus folder."""
    folder = tmp_path_factory.mktemp("corpus")
    for split, pairs in [
        ("train", corpus.train[:200]),
        ("dev", corpus.dev[:20]),
        ("test", corpus.dev[20:40]),
    ]:
        for code, lines in zip(("en", "de"), zip(*pairs, strict=True), strict=True):
            (folder / f"{split}.{code}").write_text("\n".join(lines) + "\n", "utf-8")
    (folder / "mono.en").write_text("\n".join(corpus.mono[:64]) + "\n", "utf-8")
    return folder


@pytest.fixture(scope="session")
def weak_model(tmp_path_factory, corpus, reward):
    """A half-trained Transformer with the built-in reward's vocabulary."""
    import irl
    from nmt_env import save_network

    config = irl.PretrainConfig(architecture="transformer", layers=2, epochs=4, dropout=0.1)
    network = irl.new_network(corpus, config, reward.vocabulary)
    irl.pretrain(network, corpus, config)
    folder = tmp_path_factory.mktemp("weak")
    save_network(network, folder)
    return folder


@pytest.fixture(scope="session")
def small_corpus(small_folder):
    return load_corpus(small_folder, "en-de")


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run a command in this process, and return its standard output."""

    def run(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        capsys.readouterr()
        main(list(map(str, arguments)))
        return capsys.readouterr().out

    return run


@pytest.fixture
def refused(cli, capsys):
    """Run a command that must fail with one line, and return that line."""

    def run(*arguments, **options):
        with pytest.raises(SystemExit) as stop:
            cli(*arguments, **options)
        assert stop.value.code in (1, 2)
        (line,) = capsys.readouterr().err.splitlines()
        return line

    return run
