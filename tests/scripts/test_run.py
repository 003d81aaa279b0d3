import json
import shutil
from html.parser import HTMLParser
from unittest.mock import Mock

import pytest
from nmt_cli.main import main
from nmt_cli.pipeline.anchor import ANCHOR_KL, AnchorConfig
from nmt_cli.pipeline.report import write_report
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from agents import TrainingConfig
from irl import PretrainConfig
from nmt_env import load_network, load_reward
from nmt_env.rewards.folder import BUILT_IN
from nmt_env.toolkit.models.folder import fingerprint

SHORT = (
    "--pair en-de --pretrain-epochs 2 --reward-epochs 1 --reward-judge-epochs 1 --agent-epochs 2"
)


@pytest.fixture(scope="module")
def run(tmp_path_factory, small_folder):
    folder = tmp_path_factory.mktemp("run")
    main(["run", "--out", str(folder), "--data", str(small_folder), *SHORT.split()])
    return folder


def test_a_run_writes_its_models_with_one_vocabulary(run):
    names = ("base", "reward", "start", "anchor", "policy")
    networks = [load_network(run / name) for name in names]
    assert len({network.vocabulary.fingerprint for network in networks}) == 1
    assert [network.config.recurrent for network in networks] == [True, True, False, False, False]
    assert not list(run.rglob("*.pt"))
    refitted = json.loads((run / "policy/refitted_weights.json").read_text())
    assert refitted.keys() == load_reward(run / "reward").weights.keys()
    assert refitted != load_reward(run / "reward").weights


def record(folder):
    return json.loads((folder / "training.json").read_text())


def test_the_agent_takes_over_from_the_anchor_which_is_no_worse_than_the_start(run):
    anchor, policy = record(run / "anchor"), record(run / "policy")
    assert anchor["settings"]["model"] == fingerprint(run / "start")
    assert anchor["settings"]["pretraining"]["epochs"] == 6
    assert anchor["results"]["history"][0]["step"] == 0
    assert policy["settings"]["model"] == fingerprint(run / "anchor")
    assert policy["settings"]["agent"]["kl"] == ANCHOR_KL
    gains = json.loads((run / "results.json").read_text("utf-8"))["gains"]
    assert [gain["over"] for gain in gains[1:]] == ["start, greedy", "anchor, greedy"]


def test_only_expert_iteration_on_real_text_has_an_anchor_by_default(corpus, small_corpus):
    def epochs(corpus, algo, given=None):
        start, training = PretrainConfig(epochs=2), TrainingConfig(algo=algo)
        config = AnchorConfig(epochs=given).pretraining(start, training, corpus)
        return config and config.epochs

    assert epochs(small_corpus, "expert-iteration") == 6
    assert epochs(small_corpus, "expert-iteration", 0) is None
    assert epochs(small_corpus, "grpo") is epochs(corpus, "expert-iteration") is None
    assert epochs(corpus, "grpo", 1) == 1


def test_an_agent_that_began_from_the_start_carries_on_from_it(
    run, cli, small_folder, tmp_path, monkeypatch
):
    """Version 0.2.0 had no anchor."""
    old = shutil.copytree(run, tmp_path / "old", ignore=shutil.ignore_patterns("anchor", "policy"))
    (old / "training.json").write_text(json.dumps({**record(old), "results": None}))
    options = ["--data", small_folder, "--out"]
    agent = ["train-agent", old / "start", "--reward", old / "reward", "--epochs", 2]
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="130"):
        patch.setattr("nmt_cli.pipeline.stages.save_network", Mock(side_effect=KeyboardInterrupt))
        cli(*agent, *options, old / "policy")
    output = cli("run", *SHORT.split(), *options, old)
    assert "policy, greedy" in output and "anchor" not in output


def test_results_say_how_they_were_made(run, cli, small_folder):
    results = json.loads((run / "results.json").read_text("utf-8"))
    assert results["settings"]["pretraining"]["epochs"] == 2
    assert len(results["corpus"]["sha256"]["train"]) == 64 and "torch" in results["versions"]
    assert "tok:13a" in results["scores"]["test"]["signatures"]["bleu"]
    output = cli(
        "translate", run / "policy", "--beam", 1, stdin=(small_folder / "test.en").read_bytes()
    )
    assert output == (run / "translations/test.policy-greedy.txt").read_text("utf-8")


@pytest.mark.parametrize(
    ("stage", "tags"),
    [
        ("base", "train/loss dev/bleu dev/chrf dev/length_ratio dev/samples/text_summary"),
        ("start", "train/loss dev/bleu"),
        ("anchor", "train/loss dev/bleu"),
        ("adequacy", "train/loss dev/loss"),
        ("step_scores", "train/global_loss train/gold_survival dev/bleu"),
        (
            "policy",
            "train/kl train/entropy rollout/ep_rew_mean dev/chrf weights/length "
            "dev/samples/text_summary",
        ),
    ],
)
def test_tensorboard_shows_every_stage(run, stage, tags):
    found = EventAccumulator(str(run / "tensorboard" / stage)).Reload().Tags()
    assert set(tags.split()) <= {*found["scalars"], *found["tensors"]}


def test_a_finished_run_is_neither_redone_nor_mixed_with_another(
    run, cli, refused, small_folder, tmp_path
):
    stamps = {path: path.stat().st_mtime_ns for path in run.rglob("[!.]*") if path.is_file()}
    command = ["run", "--out", run, *SHORT.split(), "--data"]
    assert "policy, greedy" in cli(*command, small_folder)
    assert "pretraining.seed" in refused(*command, small_folder, "--seed", 1)
    other = shutil.copytree(small_folder, tmp_path / "other")
    (other / "mono.en").write_text("A dog runs.\n")
    assert "data.mono" in refused(*command, other)
    assert stamps == {path: path.stat().st_mtime_ns for path in stamps}


def test_the_report_needs_no_network_and_shows_text_as_typed(run, reward, tmp_path):
    results = json.loads((run / "results.json").read_text("utf-8"))
    text = '<script>alert(1)</script> ![x](y.png) </s> "猫" 🚀 &amp;'
    (tokens,) = reward.explain([text], [text])
    results["changed"]["better"] = [
        {"source": text, "target": text, "chrf": 1, "start": tokens, "policy": tokens}
    ]
    write_report(tmp_path / "report.html", results)
    shown, tags, links = [], set(), []

    class Reader(HTMLParser):
        handle_data = staticmethod(shown.append)

        def handle_starttag(self, tag, attributes):
            tags.add(tag)
            links.extend(value for name, value in attributes if name in ("src", "href"))

    Reader().feed((tmp_path / "report.html").read_text("utf-8"))
    assert "".join(shown).count(text) == 4 and "script" not in tags
    assert len(links) == 3 and all(link.startswith("data:") for link in links)


def test_three_pairs_are_enough_to_run(cli, tmp_path):
    (tmp_path / "pairs.tsv").write_text(
        "A dog.\tEin Hund.\nA cat.\tEine Katze.\nA cow.\tEine Kuh.\n"
    )
    output = cli("run", "--out", tmp_path / "out", "--data", tmp_path / "pairs.tsv", *SHORT.split())
    assert "pairs.tsv en-de, dev" in output


def test_a_reward_function_that_returns_nan_stops_and_keeps_the_checkpoint(
    cli, capsys, tmp_path, small_folder, monkeypatch
):
    monkeypatch.setattr("nmt_env.toolkit.training.checkpoint.INTERVAL", 0)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "my_reward.py").write_text(
        "calls = iter([1.0] * 4)\n"
        "def pay(sources, texts): return [next(calls, float('nan'))] * len(texts)\n"
    )
    options = [
        "--reward",
        "my_reward:pay",
        "--algo",
        "rloo",
        "--evaluations",
        1,
        "--data",
        small_folder,
    ]
    with pytest.raises(SystemExit, match="1"):
        cli("train-agent", BUILT_IN, "--out", tmp_path / "out", *options)
    assert "the reward function returned nan for '" in capsys.readouterr().err
    assert (tmp_path / "out/checkpoints/policy.pt").exists()
