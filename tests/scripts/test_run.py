import json
import shutil
from html.parser import HTMLParser

import pytest
from nmt_cli.main import main
from nmt_cli.pipeline.report import write_report
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from nmt_env import load_network, load_reward
from nmt_env.rewards.folder import BUILT_IN
from nmt_env.toolkit.models.folder import fingerprint
from nmt_env.toolkit.training.optimiser import Optimiser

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
    anchor, policy = record(run / "anchor"), record(run / "searched")
    assert anchor["settings"]["model"] == fingerprint(run / "start")
    assert anchor["settings"]["pretraining"]["epochs"] == 6
    assert anchor["results"]["history"][0]["step"] == 0
    assert policy["settings"]["model"] == fingerprint(run / "anchor")
    assert policy["settings"]["agent"]["kl"] == 1.2
    gains = json.loads((run / "results.json").read_text("utf-8"))["gains"]
    assert (gains[0]["system"], gains[0]["over"]) == ("policy, greedy", "anchor, greedy")


def test_grpo_carries_on_from_the_first_agent(run):
    settings = record(run / "policy")["settings"]
    assert settings["model"] == fingerprint(run / "searched")
    assert settings["training"]["algo"] == "grpo"
    assert (settings["agent"]["kl"], settings["agent"]["references"]) == (0.05, 0)
    gain = json.loads((run / "results.json").read_text("utf-8"))["gains"][-1]
    assert (gain["system"], gain["over"]) == ("policy, greedy", "searched, greedy")


def test_each_discarded_agent_is_named(cli, small_folder, tmp_path):
    options = ["--data", small_folder, *SHORT.split(), "--doubt", 1000, "--evaluations", 1]
    shown = cli("run", *options, "--out", tmp_path)
    for text in (shown, (tmp_path / "report.html").read_text("utf-8")):
        assert "in searched/, whose anchor is anchor/: no policy beat" in text
        assert "in policy/, whose anchor is searched/: no policy beat" in text
    weights = [
        (tmp_path / name / "model.safetensors").read_bytes() for name in ("anchor", "policy")
    ]
    assert weights[0] == weights[1]


@pytest.mark.parametrize(
    ("options", "epochs"),
    [
        ("", 2),
        ("--agent-epochs 0.5", 0.5),
        ("--polish-epochs 3", 3),
        ("--polish-epochs 0", None),
        ("--algo expert-iteration", None),
    ],
)
def test_grpo_follows_only_the_default_agent_unless_asked(cli, small_folder, options, epochs):
    settings, times = planned(cli, "--data", small_folder, "--pair", "en-de", *options.split())
    assert (settings["polish"] or {}).get("epochs") == epochs
    assert ("searched" in times) == bool(epochs)


def test_a_lost_report_is_made_again_without_training(
    run, cli, small_folder, tmp_path, monkeypatch
):
    copy = shutil.copytree(run, tmp_path / "run")
    (copy / "report.html").unlink()
    monkeypatch.setattr(Optimiser, "step", lambda *_: pytest.fail("something was trained"))
    cli("run", "--out", copy, "--data", small_folder, *SHORT.split())
    assert (copy / "report.html").exists()


def planned(cli, *options):
    settings, _, times = cli("run", "--out", "unused", "--dry-run", *options).partition("\n\n")
    return json.loads(settings), times


def test_a_dry_run_shows_every_default_and_writes_nothing(cli, small_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = ["--data", small_folder, *SHORT.split()]
    settings, times = planned(cli, *data, "--agent-learning-rate", 0.5, "--candidates", 3)
    assert settings["anchor"]["epochs"] == 6 and settings["start"]["learning_rate"] == 4e-3
    assert None not in settings["agent"].values() and settings["training"]["algo"] == "mapo"
    assert (settings["agent"]["learning_rate"], settings["agent"]["candidates"]) == (0.5, 3)
    assert all(stage in times for stage in ("base", "start", "anchor", "reward", "policy"))
    assert (
        planned(cli)[0]["anchor"] is planned(cli, *data, "--anchor-epochs", 0)[0]["anchor"] is None
    )
    assert not list(tmp_path.iterdir())


def test_a_run_takes_its_settings_from_an_earlier_one(run, cli, refused, small_folder):
    earlier = json.loads((run / "results.json").read_text("utf-8"))["settings"]
    options = ["--data", small_folder, "--pair", "en-de", "--settings"]
    assert planned(cli, *options, run / "results.json")[0] == earlier
    changed = planned(cli, *options, run, "--kl", 9)[0]
    assert changed == earlier | {"agent": earlier["agent"] | {"kl": 9}}
    assert "not the results" in refused("run", "--out", run, *options, run / "report.html")


def test_a_model_for_real_text_is_never_trained_on_the_built_in_corpus(cli, refused, tmp_path):
    (tmp_path / "pairs.tsv").write_text("Hello there.\tServus.\nThank you.\tDanke.\n")
    data = ["--data", tmp_path / "pairs.tsv", "--pair", "en-de"]
    cli("pretrain", *data, "--epochs", 0, "--out", tmp_path / "real")
    for command in (["pretrain", "--model"], ["learn-reward"], ["train-agent", "--reward", "bleu"]):
        assert "pass --data" in refused(*command, tmp_path / "real", "--out", tmp_path / "out")
    assert "kept" in cli("pretrain", "--model", BUILT_IN, "--epochs", 0, "--out", tmp_path / "out")


def test_an_agent_needs_no_references_beyond_dev(cli, small_folder, tmp_path):
    data = shutil.copytree(small_folder, tmp_path / "data", ignore=shutil.ignore_patterns("train*"))
    options = ["--data", data, "--epochs", 1, "--evaluations", 1, "--out", tmp_path / "out"]
    assert "kept" in cli("train-agent", BUILT_IN, "--reward", BUILT_IN, *options)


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
        ("searched", "train/kl train/entropy rollout/sample_reward dev/chrf weights/length"),
        ("adequacy", "train/loss dev/loss"),
        ("step_scores", "train/global_loss train/gold_survival dev/bleu"),
        (
            "policy",
            "train/kl train/entropy rollout/ep_rew_mean dev/chrf weights/length "
            "reward_shares/steps rollout/reward_std train/gradient_norm train/learning_rate "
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
        {"source": text, "target": text, "chrf": 1, "anchor": tokens, "policy": tokens}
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
