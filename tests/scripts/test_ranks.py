import os
import socket
import subprocess
import sys

import torch

from tests.scripts import ranks_job


def test_two_processes_agree_and_match_one_on_the_joint_batch(small_folder, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    options = {
        "env": {**os.environ, "NMT_IRL_FLOAT32": "1", "GLOO_SOCKET_IFNAME": loopback},
        "check": True,
        "timeout": 200,
    }
    torchrun = (
        f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    )
    job = [ranks_job.__file__, small_folder]
    subprocess.run(
        [sys.executable, *torchrun.split(), *job, tmp_path / "two", *ranks_job.STAGES], **options
    )
    subprocess.run([sys.executable, *job, tmp_path / "one", "pretrain", "reward"], **options)
    for name in ranks_job.STAGES:
        first, second = (torch.load(tmp_path / f"two/{name}.{rank}.pt") for rank in (0, 1))
        torch.testing.assert_close(first, second, atol=0, rtol=0)
        assert len(list((tmp_path / "two" / name).rglob("events.*"))) == 1
        if name in ("pretrain", "reward"):  # Adam's first moment is the first step's gradient.
            alone = torch.load(tmp_path / f"one/{name}.0.pt")["first"]
            assert (first["first"] - alone).norm() < 1e-3 * alone.norm()
