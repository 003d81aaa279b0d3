"""Run under `torchrun` by test_ranks.py: each stage, recording every process's weights."""

import sys
from pathlib import Path

import torch
from nmt_cli.main import main

from nmt_env.rewards.folder import BUILT_IN
from nmt_env.toolkit.training import optimiser, ranks

AGENT = f"train-agent {BUILT_IN} --reward {BUILT_IN} --evaluations 1"
STAGES = {
    "pretrain": "pretrain --epochs 0.5 --dropout 0 --batch-size 33",
    "reward": f"learn-reward {BUILT_IN} --epochs 0.5 --judges",
    "search": f"{AGENT} --epochs 1 --refits 0",
    "sampling": f"{AGENT} --algo ppo --epochs 1 --refits 1",
}

if __name__ == "__main__":
    data, out, *names = sys.argv[1:]
    step, leave, ranks.leave = optimiser.Optimiser.step, ranks.leave, lambda: None
    record = {}

    def recording(self, factor):
        figures = step(self, factor)
        record.setdefault("first", self.state_dict()["parts"][0]["state"][0]["exp_avg"].clone())
        record["last"] = [parameter.detach().clone() for parameter in self._parameters]
        return figures

    optimiser.Optimiser.step = recording
    for name in names:
        record.clear()
        main([*STAGES[name].split(), "--data", data, "--pair", "en-de", "--out", f"{out}/{name}"])
        torch.save(record, Path(out) / f"{name}.{ranks.rank()}.pt")
    leave()
