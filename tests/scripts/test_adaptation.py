"""`run --model`, on a tiny T5 and on a model folder."""

import json

import pytest
import torch
import transformers

from irl.adaptation import cut_folds
from nmt_env import load_network, load_reward, save_reward, translate
from nmt_env.rewards.features.base import Texts
from nmt_env.rewards.features.original import Original
from nmt_env.rewards.features.wording import Wording
from nmt_env.rewards.folder import BUILT_IN
from nmt_env.toolkit.text.corpus import Pair, sides
from nmt_env.toolkit.training.averaging import average_if_better
from nmt_env.toolkit.training.selection import DevSet
from tests.tiny_encoder import save_tiny_encoder
from tests.tiny_translators import save_tiny_translator


def write_table(path, pairs):
    path.write_text("".join(f"{source}\t{target}\n" for source, target in pairs), "utf-8")
    return ["--data", path, "--pair", "en-de"]


def results_of(folder):
    return json.loads((folder / "results.json").read_text("utf-8"))


def test_a_hugging_face_model_is_adapted_and_exported(cli, corpus, small_folder, tmp_path):
    texts = [text for pair in corpus.train[:200] for text in pair]
    model, out = save_tiny_translator("t5", tmp_path, texts), tmp_path / "run"
    data = tmp_path / "data"
    data.mkdir()
    write_table(data / "train.tsv", corpus.train[:9])
    write_table(data / "dev.tsv", corpus.dev[:4])
    shown = cli("run", "--model", model, "--data", data, "--pair", "en-de", "--out", out)
    assert all(row in shown for row in ("as given", "start, greedy", "reward as is", "policy"))
    results = results_of(out)
    assert results["corpus"]["lines"]["train"] == 9 and not (out / "base").exists()
    policy = results["stages"]["policy"]
    merits = {row["step"]: row["bleu"] + row["chrf"] for row in policy["history"]}
    assert merits[policy["best_step"]] >= merits[0]

    reward, pairs = load_reward(out / "reward"), sides(corpus.dev[:3])
    assert {"steps", "original", "wording"} <= reward.weights.keys()
    save_reward(reward, tmp_path / "copy")
    assert load_reward(tmp_path / "copy").score(*pairs) == reward.score(*pairs)
    cli("export", out, "--out", tmp_path / "exported")
    assert transformers.AutoModelForSeq2SeqLM.from_pretrained(tmp_path / "exported").config.d_model


def test_a_few_references_teach_the_reward_a_house_style(cli, corpus, tmp_path):
    def restyled(pairs):
        return [Pair(source, target.replace(".", "!")) for source, target in pairs]

    data = write_table(tmp_path / "pairs.tsv", restyled(corpus.train[:24]))
    encoder = save_tiny_encoder(tmp_path / "encoder")
    options = ["--encoder", encoder, "--pretrain-epochs", 16, "--pretrain-learning-rate", 4e-3]
    cli("run", "--model", BUILT_IN, *data, *options, "--out", tmp_path / "run")
    results = results_of(tmp_path / "run")
    assert results["corpus"]["lines"]["train"] == 24
    assert results["stages"]["reward"]["cross_validation"]["greedy"]["bleu"] > 50

    reward = load_reward(tmp_path / "run/reward")
    assert "similar" in reward.weights
    plain = [pair for pair in corpus.dev[:30] if pair.target.endswith(".")]
    old, new = (reward.score(*sides(pairs)) for pairs in (plain, restyled(plain)))
    assert all(a < b for a, b in zip(old, new, strict=True))
    outputs = translate(load_network(tmp_path / "run/policy"), sides(plain)[0], 1)
    assert all(output.endswith("!") for output in outputs)


@pytest.mark.parametrize(("lines", "sizes"), [(2, [2, 2]), (50, [34, 34, 32]), (1500, [300])])
def test_folds_share_no_source_and_stop_at_enough(lines, sizes):
    folds = cut_folds([Pair(f"source {i}", target) for target in "ab" for i in range(lines)])
    assert list(map(len, folds)) == sizes
    sources = [{source for source, _ in fold} for fold in folds]
    assert len(set().union(*sources)) == sum(map(len, sources))


def test_wording_pays_for_the_references_words_and_not_for_their_topic():
    wording = Wording.between(["Hast du Zeit?"] * 3, ["Haben Sie Zeit?"] * 3)
    du, sie, topic = wording.values(Texts([""] * 3, ["du", "Sie", "Zeit?"]))["wording"]
    assert du > topic == 0 > sie


def test_a_large_dev_set_spares_the_folds(cli, corpus, tmp_path):
    (data := tmp_path / "data").mkdir()
    write_table(data / "train.tsv", corpus.train[:20])
    write_table(data / "dev.tsv", corpus.dev[:100])
    write_table(data / "test.tsv", corpus.dev[100:104])
    cli("run", "--model", BUILT_IN, "--data", data, "--pair", "en-de", "--out", tmp_path / "run")
    logged = {path.name for path in (tmp_path / "run/tensorboard").iterdir()}
    assert logged == {"start", "anchor", "policy"}
    gains = [(gain["system"], gain["over"]) for gain in results_of(tmp_path / "run")["gains"]]
    assert gains[0] == ("policy, greedy", "anchor, greedy")
    assert gains[-1] == ("policy, greedy", "start, greedy")
    assert load_reward(tmp_path / "run/reward").weights["steps"] > 0


def test_wording_doubts_a_word_that_is_seen_once():
    wording = Wording.between(["du"] * 30 + ["Zweig"], ["Sie"] * 31)
    du, rare = wording.values(Texts([""] * 2, ["du", "Zweig"]))["wording"]
    assert du > 2.5 and 0 < rare < 0.1


@pytest.mark.parametrize(("fitted", "used"), [(0.05, 0.05), (-0.2, -0.2), (0.9, 1 / 3)])
def test_decoding_never_raises_the_share_of_the_model_as_given(fitted, used):
    weights = {"steps": 1 - fitted, "original": fitted}
    weights |= Original(load_network(BUILT_IN)).for_decoding(weights)
    assert weights == pytest.approx({"steps": 1 - used, "original": used})


@pytest.mark.parametrize("helps", [True, False])
def test_the_mean_of_two_models_is_kept_only_if_it_is_better(helps, corpus):
    good, network, other = (load_network(BUILT_IN) for _ in range(3))
    torch.manual_seed(0)
    for ours, theirs in zip(network.parameters(), other.parameters(), strict=True):
        noise = 0.3 * torch.randn_like(ours)
        ours.data += noise * helps
        theirs.data -= noise
    best = average_if_better(network, other, DevSet(network, corpus.dev[:30]))
    assert best.step == helps
    torch.testing.assert_close(network.state_dict(), good.state_dict())
