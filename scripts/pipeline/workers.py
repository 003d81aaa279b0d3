"""Independent jobs side by side: small networks train faster with a process each than in turn."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from typing import Any

import torch

from nmt_env.toolkit.errors import TrainingError
from nmt_env.toolkit.models.hardware import default_device
from nmt_env.toolkit.training import ranks

from ..main import prepare_process


def run_all(jobs: Sequence[Callable[[], Any]]) -> list[Any]:
    """The CPU's threads are shared out. On a GPU, or under `torchrun`, the jobs take turns."""
    threads = torch.get_num_threads()
    count = min(len(jobs), threads)
    if count <= 1 or default_device().type != "cpu" or ranks.count() > 1:
        return [job() for job in jobs]
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(count, context, _prepare, (threads // count,)) as pool:
        try:
            futures = [pool.submit(job) for job in jobs]
            for future in as_completed(futures):
                future.result()  # The first failure stops the others.
            return [future.result() for future in futures]
        except BaseException as error:
            for child in multiprocessing.active_children():
                child.kill()
            if isinstance(error, BrokenProcessPool):
                raise TrainingError(
                    "a training process was killed, perhaps for lack of memory"
                ) from None
            raise


def _prepare(threads: int) -> None:
    torch.set_num_threads(threads)
    prepare_process()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides.
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """An orphan would keep its folder locked against the command that resumes."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
