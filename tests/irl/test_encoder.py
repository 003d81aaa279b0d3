"""A reward on a random encoder, which can match only what is spelled alike.

So the corpus "translates" a sentence by keeping its nouns and changing the words between them.
"""

import json
import shutil
from random import Random

import gymnasium as gym
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from nmt_cli.main import main

import irl
from irl.encoder import Damager, learn_encoder_feature, logistic_regression
from nmt_env import InputError, load_reward
from nmt_env.rewards.features.encoder import load_encoder, nearest, soft_minimum
from nmt_env.rewards.folder import BUILT_IN
from nmt_env.toolkit.text.corpus import Pair, sides
from tests.tiny_encoder import save_tiny_encoder

NOUNS = [f"{a}{b}on" for a in "bdgklm" for b in "aeiou"]


def make_pairs(count, seed):
    rng = Random(seed)
    drawn = [rng.sample(NOUNS, rng.randint(3, 5)) for _ in range(count)]
    return [Pair(f"The {' and '.join(own)}.", f"Die {' und '.join(own)}.") for own in drawn]


def write(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return path


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Holds encoder/, data/ and the reward/ that was learned from them."""
    home = tmp_path_factory.mktemp("encoder")
    save_tiny_encoder(home / "encoder", [*NOUNS, "The", "Die", "and", "und"])
    (home / "data").mkdir()
    for code, lines in zip(("en", "de"), sides(make_pairs(120, 0)), strict=True):
        write(home / f"data/train.{code}", lines)
    main(list(map(str, learning(home, home / "reward"))))
    return home


def learning(home, out, encoder=None):
    data = ("--data", home / "data", "--pair", "en-de")
    return "learn-reward", "--encoder", encoder or home / "encoder", *data, "--out", out


@pytest.fixture(scope="module")
def learned(home):
    return load_reward(home / "reward")


def test_nearest_equals_the_slow_way():
    generator = torch.Generator().manual_seed(0)
    a, b = (F.normalize(torch.rand(n, 2, 4, generator=generator), dim=-1) for n in (1030, 3))
    table = torch.tensor([[(x[0] @ y[0] + x[1] @ y[1]) / 2 for y in b] for x in a])
    torch.testing.assert_close(nearest(a, b), (table.amax(1), table.amax(0)))
    assert [own.tolist() for own in nearest(a[:2], b[:0])] == [[0, 0], []]


def test_the_soft_minimum_follows_the_worst_token_and_counts_a_second():
    assert soft_minimum(np.array([0.9, 0.3, 0.8])) == pytest.approx(0.3)
    assert soft_minimum(np.array([0.9, 0.3, 0.3])) < 0.29


def test_the_regression_finds_a_planted_direction():
    inputs = torch.randn(20_000, 3, generator=torch.Generator().manual_seed(0)) + 5
    positive = inputs[:, 1] > 5.5
    weights = logistic_regression(inputs[~positive], inputs[positive])
    assert weights[1] > 10 * weights[[0, 2]].abs().max()
    assert (inputs @ weights[:-1] + weights[-1]).sigmoid().mean() == pytest.approx(0.31, abs=0.02)


def test_the_damaged_place_is_where_the_tokens_first_differ(home):
    encoder = load_encoder(str(home / "encoder"))
    source, target = map(encoder.words, ("Small cats nap", "Kleine Katzen dösen oft hier"))
    others, whole = encoder.words("Große Pferde fressen nie"), encoder.tokens(["Kleine Katzen"])[0]
    damager, original = Damager([target, others], Random(0)), [t for w in target for t in w.tokens]
    found = [own for _ in range(20) for own in damager.each(source, target)]
    assert len(found) > 60 and original[: len(whole)] == whole
    for tokens, where in found:
        assert tokens != original and tokens[: where.start] == original[: where.start]
        after = tokens[where.stop :]
        assert tokens[where] and after == original[len(original) - len(after) :]


def test_the_probes_leave_other_pairs_for_the_weights(home):
    encoder, pairs = load_encoder(str(home / "encoder")), make_pairs(11, 1)
    assert len(learn_encoder_feature(encoder, pairs + pairs)[1]) == 6
    with pytest.raises(InputError, match="at least 2"):
        learn_encoder_feature(encoder, pairs[:1])


def test_it_prefers_unseen_references_and_the_filter_ranks_them_first(learned):
    pairs = make_pairs(40, 2)
    wins = irl.probe(learned, pairs)
    assert min(wins[kind] for kind in ("empty", "copied", "misaligned", "truncated")) >= 0.95
    sources, targets = sides(pairs)
    real, *bad = (
        np.array(irl.filter_scores(learned, sources, own))
        for own in (targets, targets[1:] + targets[:1], sources)
    )
    assert min(np.mean(real[:, None] > own) for own in bad) > 0.7


def test_scores_are_the_same_batched_or_alone(learned):
    sources, targets = (
        ["The baon.", "", "The deon and kion.", "\ufffd"],
        ["", "Die", "Die deon.", "\ufffd"],
    )
    alone = [learned.score([x], [y])[0] for x, y in zip(sources, targets, strict=True)]
    assert np.isfinite(alone).all()
    assert learned.score(sources, targets) == pytest.approx(alone, abs=1e-4)


def test_half_of_two_sentences_loses(learned):
    (a, b), (c, d) = make_pairs(2, 3)
    whole, half = learned.score([f"{a} {c}"] * 2, [f"{b} {d}", b])
    assert whole > half


def test_a_fault_beyond_the_encoders_limit_counts(learned):
    start = " ".join(NOUNS[:20] * 5)
    right, wrong = learned.features([f"{start} maon"] * 2, [f"{start} maon", f"{start} muon"])
    column = learned.feature_names.index("supported")
    assert right[column] > wrong[column] + 0.1


def test_the_unsupported_and_the_missing_word_are_found(learned):
    found = learned.token_values(["baon deon gion koon"], ["baon luon gion koon"])
    worst = {name: max(row, key=lambda item: item[1])[0] for name, (row,) in found.items()}
    assert (worst["unsupported"], worst["missing"]) == ("luon", "deon")


def test_score_shows_those_words(home, tmp_path, cli):
    files = ["--source", write(tmp_path / "x", ["baon deon gion koon"])]
    files += ["--target", write(tmp_path / "y", ["baon luon gion koon"])]
    row = json.loads(cli("score", home / "reward", *files, "--tokens"))
    worst = [max(row[name], key=lambda item: item[1])[0] for name in ("unsupported", "missing")]
    assert worst == ["luon", "deon"]


def test_the_environment_pays_it(learned, reward):
    env = gym.make("Translate-v0", reward=learned, vocabulary=BUILT_IN)
    env.reset(seed=0, options={"source": "The baon."})
    (path,) = reward.vocabulary.encode(["Die baon."])
    paid = [env.step(token)[1] for token in path]
    assert paid == pytest.approx(
        [0] * (len(path) - 1) + learned.score(["The baon."], ["Die baon."])
    )


def test_the_folder_names_the_encoder_and_notices_a_change(home, tmp_path, cli, refused):
    encoder, out = shutil.copytree(home / "encoder", tmp_path / "encoder"), tmp_path / "reward"
    cli(*learning(home, out, encoder))
    settings = json.loads((out / "config.json").read_text())["reward"]["features"][0]
    assert settings["encoder"] == str(encoder) and len(settings["revision"]) == 64
    assert [path.name for path in out.rglob("*.safetensors")] == ["probes.safetensors"]
    save_tiny_encoder(encoder, seed=1)
    assert "has changed" in refused("probe", out, "--data", home / "data")
    shutil.rmtree(encoder)
    assert "there is no folder" in refused("probe", out, "--data", home / "data")


def test_machine_translations_move_the_weights(home, learned, tmp_path, cli, refused):
    sources, targets = sides(make_pairs(120, 0))
    machine = write(tmp_path / "machine", [text.rstrip(".") for text in targets])
    command = (*learning(home, tmp_path / "out"), "--negatives")
    assert "none of the training sources" in refused(*command, machine, machine)
    cli(*command, write(tmp_path / "sources", sources), machine)
    weights = load_reward(tmp_path / "out").weights
    assert weights["unfinished"] > learned.weights["unfinished"] + 0.5


def test_it_joins_a_translators_features(home, small_folder, tmp_path, cli):
    options = ("--encoder", home / "encoder", "--data", small_folder, "--judges")
    cli("learn-reward", BUILT_IN, *options, "--out", tmp_path)
    reward = load_reward(tmp_path)
    assert {"steps", "covered"} < set(reward.weights)
    assert reward.translate(["A dog runs."])[0]


def test_what_needs_more_is_refused(home, tmp_path, refused):
    command = learning(home, tmp_path / "out")
    assert "--data" in refused(*command[:3], "--out", tmp_path / "out")
    assert "need a MODEL" in refused(*command, "--epochs", 1)
    assert "no translator" in refused("translate", home / "reward", stdin=b"The baon.\n")
    assert not (tmp_path / "out").exists()
