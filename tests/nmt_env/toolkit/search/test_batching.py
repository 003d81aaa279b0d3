import pytest
import torch

from nmt_env.toolkit.search import batching
from tests.toys import tiny_network


def test_a_batch_that_runs_out_of_memory_is_halved():
    def double(batch):
        if len(batch) > 2 or 99 in batch:
            torch.empty(1 << 60, dtype=torch.uint8)
        return [2 * index for index in batch]

    assert batching.map_by_length(double, [5, 1, 4, 2, 3, 9, 7], 8, 99) == list(range(0, 14, 2))
    with pytest.raises(RuntimeError, match="memory"):
        batching.map_by_length(double, [1] * 100, 8, 99)


def test_other_errors_are_not_retried():
    batches = []

    def broken(batch):
        batches.append(batch)
        raise RuntimeError("shapes differ")

    with pytest.raises(RuntimeError, match="shapes"):
        batching.map_by_length(broken, [1, 1], 8, 99)
    assert batches == [[0, 1]]


def test_batches_shrink_with_the_vocabulary_and_the_free_memory(monkeypatch):
    network = tiny_network()
    assert batching.rows_that_fit(network, 4096, 24) == 4096
    monkeypatch.setattr(batching, "free_memory", lambda device: 16e9)
    network.vocabulary.size = 256_000
    assert batching.rows_that_fit(network, 8192) == 2048
    assert batching.rows_that_fit(network, 4096, 24) == 64
    monkeypatch.setattr(batching, "free_memory", lambda device: 0)
    assert batching.rows_that_fit(network, 4096) == 1
