import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import irl
from nmt_env import load_network
from nmt_env.rewards.folder import BUILT_IN
from nmt_env.toolkit.training import checkpoint, pretraining
from nmt_env.toolkit.training.loop import Workspace
from nmt_env.toolkit.training.optimiser import Optimiser
from tests.tiny_translators import save_tiny_translator

AGENT = f"train-agent {BUILT_IN} --reward {BUILT_IN} --evaluations 2 --learning-rate 1e-3"
COMMANDS = {
    "pretrain": ("pretrain --epochs 4", 13),
    "learn-reward": (f"learn-reward {BUILT_IN} --epochs 2 --judges --keep-last", 3),
    "mapo": (f"{AGENT} --epochs 2 --refits 0", 3),
    "ppo": (f"{AGENT} --algo ppo --epochs 2 --refits 2 --references 1", 2),
    "stock": (f"{AGENT} --algo sb3-a2c --epochs 5 --refits 0 --references 1", 1),
}


@pytest.mark.parametrize("name", COMMANDS)
def test_an_interrupted_stage_ends_as_an_unbroken_one(
    name, cli, small_folder, tmp_path, monkeypatch
):
    (command, saves), save, states = COMMANDS[name], checkpoint.Checkpoint.save, []
    command = [*command.split(), "--data", small_folder, "--pair", "en-de", "--out"]
    monkeypatch.setattr(checkpoint, "INTERVAL", 0)
    monkeypatch.setattr("agents.job.STOCK_ROUND", 1)
    monkeypatch.setattr("agents.training.STOCK_ROUND", 1)

    def recording(self, state):
        states.append(state)
        if len(states) == limit:
            raise KeyboardInterrupt  # after the update and its logs, but before its checkpoint
        save(self, state)

    monkeypatch.setattr(checkpoint.Checkpoint, "save", recording)
    limit = 0
    cli(*command, tmp_path / "whole")
    whole, limit = states[-1], saves + 1
    count, states = len(states), []
    with pytest.raises(SystemExit, match="130"):
        cli(*command, tmp_path / "broken")
    cli(*command, tmp_path / "broken")
    assert len(states) <= count + 2  # It carried on, and did not start again.

    def last_weights(state):  # The folder holds the best on dev, which may be an early one.
        return state["module"] if "module" in state else state["parameters"]["policy"]

    torch.testing.assert_close(last_weights(states[-1]), last_weights(whole), atol=0, rtol=0)
    saved = (load_file(tmp_path / run / "model.safetensors") for run in ("whole", "broken"))
    torch.testing.assert_close(*saved, atol=0, rtol=0)
    (logs,) = (tmp_path / "broken/tensorboard").iterdir()
    events = EventAccumulator(str(logs)).Reload()
    assert "dev/bleu" in events.Tags()["scalars"]
    for tag in events.Tags()["scalars"]:
        steps = [event.step for event in events.Scalars(tag)]
        assert steps == sorted(set(steps))


def test_a_killed_command_leaves_no_lock_and_damage_is_no_restart(
    cli, refused, small_folder, tmp_path
):
    command = [
        "pretrain",
        "--epochs",
        "1",
        "--data",
        small_folder,
        "--pair",
        "en-de",
        "--out",
        tmp_path,
    ]
    code = (
        "import os, nmt_cli.main, nmt_cli.pipeline.stages as s;"
        "s.save_network = lambda *_: os.kill(os.getpid(), 9); nmt_cli.main.main()"
    )
    assert subprocess.run([sys.executable, "-c", code, *command]).returncode == -9
    (path,) = tmp_path.glob("checkpoints/*.pt")
    data = path.read_bytes()
    path.write_bytes(data[:1000])
    assert "damaged" in refused(*command)
    path.write_bytes(data)
    assert "kept" in cli(*command)


def test_a_checkpoint_of_an_earlier_release_carries_on(corpus, tmp_path):
    """It was written by 0.2.0, after four updates. Never rewrite it."""
    old = Path(__file__).parents[1] / "format_2"
    path = Path(shutil.copy(old / "pretraining.pt", tmp_path))
    before = checkpoint.Checkpoint(path).load()
    config = irl.PretrainConfig(architecture="transformer", width=8, layers=1, epochs=0.1)
    network = irl.new_network(corpus, config, load_network(old / "reward").vocabulary)
    small = replace(corpus, dev=corpus.dev[:5])
    history = irl.pretrain(network, small, config, Workspace(checkpoint=path)).history
    assert history[:4] == before["best"]["history"] and history[-1]["step"] > before["step"] == 4


@pytest.mark.parametrize(("kept", "algo"), [("format_2", "expert-iteration"), ("format_3", "mapo")])
def test_an_interrupted_agent_of_each_release_carries_on(kept, algo, cli, small_folder, tmp_path):
    """0.3.0 wrote the first, with checkpoint format 1, and 0.4.0 the second. Never rewrite them."""
    tests = Path(__file__).parents[1]
    out = shutil.copytree(tests / kept / "agent", tmp_path / "out")
    before = checkpoint.Checkpoint(out / "checkpoints/policy.pt").load()
    models = [tests / "format_1/model", "--reward", tests / "format_1/reward"]
    options = ["--pair", "en-de", "--epochs", 3, "--evaluations", 3, "--algo", algo]
    cli("train-agent", *models, "--data", small_folder, *options, "--out", out)
    earlier = before["best"]["history"]
    history = json.loads((out / "training.json").read_bytes())["results"]["history"]
    assert history[: len(earlier)] == earlier and history[-1]["step"] > before["timesteps"] > 0


def test_fine_tuning_that_began_with_muon_carries_on(corpus, tmp_path, monkeypatch):
    pairs = corpus.train[:32]
    model = save_tiny_translator("t5", tmp_path, [text for pair in pairs for text in pair])
    small, space = replace(corpus, train=pairs, dev=[]), Workspace(checkpoint=tmp_path / "state.pt")
    with monkeypatch.context() as old:
        old.setattr(pretraining, "optimiser_for", lambda network, rate, _: Optimiser(network, rate))
        irl.pretrain(load_network(model, "en-de"), small, irl.PretrainConfig(epochs=1), space)
    irl.pretrain(load_network(model, "en-de"), small, irl.PretrainConfig(epochs=2), space)
    saved = checkpoint.Checkpoint(space.checkpoint).load()
    assert saved["step"] == 6 and len(saved["optimiser"]["parts"]) == 2
