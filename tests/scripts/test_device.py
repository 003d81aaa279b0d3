"""Every stage, away from the CPU."""

import os
import subprocess
import sys
from pathlib import Path

from tests.tiny_encoder import save_tiny_encoder
from tests.tiny_translators import save_tiny_translator


def test_every_stage_runs_on_a_simulated_device(corpus, tmp_path):
    short = sorted(set(corpus.train), key=lambda pair: (len(pair.source), pair))[:12]
    (tmp_path / "pairs.tsv").write_text("".join(f"{x}\t{y}\n" for x, y in short), "utf-8")
    (tmp_path / "x").write_text("A dog runs.\n")
    save_tiny_translator("t5", tmp_path, [text for pair in corpus.train[:200] for text in pair])
    save_tiny_encoder(tmp_path / "encoder")
    data, once = "--data pairs.tsv --pair en-de", "--epochs 1 --evaluations 1"
    tiny = "--pretrain-epochs 1 --agent-epochs 1 --evaluations 1"
    agent = f"train-agent run/anchor --reward run/reward {data} {once} --refits 0"
    commands = [
        f"run {data} {tiny} --pretrain-width 8 --pretrain-layers 1 --out run",
        f"learn-reward run/base {data} --epochs 1 --judges --encoder encoder --out global",
        f"{agent} --algo ppo --references 1 --out ppo",
        f"{agent} --algo sb3-ppo --out stock",
        f"pretrain --model model {data} --epochs 1 --out t5",
        "filter global --source x --target x",
    ]
    environment = {"NMT_IRL_DEVICE": "simulated", "PYTHONPATH": str(Path(__file__).parents[2])}
    done = subprocess.run(
        [sys.executable, "-m", "tests.simulated_device", *commands],
        cwd=tmp_path,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-4000:]
    assert int(done.stdout.split()[-1]) > 10_000 and (tmp_path / "run/report.html").exists()
