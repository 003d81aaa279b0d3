import json
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from irl import filter_scores
from nmt_env import load_network, load_reward, save_network, save_reward, translate
from nmt_env.toolkit.errors import InputError

FORMAT_1 = Path(__file__).parents[3] / "format_1"
FORMAT_2 = FORMAT_1.with_name("format_2")
PAIR = (["A dog runs."], ["Ein Hund rennt."])


def test_a_saved_reward_works_wherever_it_is_moved(reward, tmp_path, monkeypatch):
    save_reward(reward, tmp_path / "first")
    folder = (tmp_path / "first").rename(tmp_path / "second")
    for name in ("load", "loads", "Unpickler"):
        monkeypatch.delattr(pickle, name)
    monkeypatch.delattr(torch, "load")
    assert load_reward(folder).score(*PAIR) == reward.score(*PAIR)
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert {path.suffix for path in files} == {".json", ".safetensors", ".model"}
    assert not any(str(tmp_path).encode() in path.read_bytes() for path in files)


@pytest.mark.parametrize(
    "name",
    [
        "config.json",
        "model.safetensors",
        "steps.safetensors",
        "tokenizer.model",
        "adequacy/model.safetensors",
    ],
)
@pytest.mark.parametrize("damage", ["cut", "flip", "delete"])
def test_damage_is_reported(reward_copy, name, damage):
    path = reward_copy / name
    data = path.read_bytes()
    path.write_bytes(
        data[:50] if damage == "cut" else data[:-2] + bytes([data[-2] ^ 1]) + data[-1:]
    )
    if damage == "delete":
        path.unlink()
    with pytest.raises(InputError, match="damaged|not a finished"):
        load_reward(reward_copy)


def test_a_newer_format_says_so(reward_copy):
    (reward_copy / "config.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match="newer format 99"):
        load_network(reward_copy)


@pytest.mark.parametrize("text", ["[" * 20_000, '{"a":' * 20_000, "[]", "3", '{"format": "3"}'])
def test_a_config_of_the_wrong_shape_is_damage(reward_copy, text):
    (reward_copy / "config.json").write_text(text)
    with pytest.raises(InputError, match="damaged"):
        load_network(reward_copy)


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_weights_that_are_not_finite_never_replace_good_ones(reward_copy, value):
    network = load_network(reward_copy)
    network.output_bias.data[7] = value
    with pytest.raises(InputError, match="nothing was saved.*output_bias"):
        save_network(network, reward_copy)
    assert load_network(reward_copy).output_bias.isfinite().all()


def test_a_folder_of_models_names_them(reward_copy):
    with pytest.raises(InputError, match=f"Name one of .*{reward_copy.name}"):
        load_network(reward_copy.parent)


UNDISTURBED = """
import random, numpy, torch
def states():
    return random.getstate(), numpy.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
before = states()
import gymnasium, nmt_env
from nmt_env.toolkit.models import process
nmt_env.load_reward()
gymnasium.make("Translate-v0")
assert states() == before
assert process._glibc.cache_info().misses == 0, "the allocator was touched"
"""


def test_loading_leaves_the_users_process_as_it_was():
    subprocess.run([sys.executable, "-c", UNDISTURBED], check=True)


def test_another_language_pair_is_refused(reward_copy):
    with pytest.raises(InputError, match="translates en-de, not de-en"):
        load_network(reward_copy, "de-en")


def test_folders_of_format_1_still_open():
    """The folders and their outputs were written by the first release. Never rewrite them."""
    expected = json.loads((FORMAT_1 / "expected.json").read_text("utf-8"))
    sources, targets = expected["sources"], expected["targets"]
    assert load_reward(FORMAT_1 / "reward").score(sources, targets) == pytest.approx(
        expected["scores"], abs=1e-3
    )
    assert filter_scores(load_reward(FORMAT_1 / "reward"), sources, targets) == pytest.approx(
        [0.953836, 0.0, 0.000734], abs=1e-4
    )
    assert translate(load_network(FORMAT_1 / "model"), sources) == expected["translations"]


def test_a_reward_of_format_2_still_opens():
    """It and its outputs were written by 0.2.0. Never rewrite them."""
    expected = json.loads((FORMAT_2 / "expected.json").read_text("utf-8"))
    reward, pairs = load_reward(FORMAT_2 / "reward"), (expected["sources"], expected["targets"])
    assert reward.score(*pairs) == pytest.approx(expected["scores"], abs=1e-3)
    assert filter_scores(reward, *pairs) == pytest.approx(expected["filter"], abs=1e-4)
