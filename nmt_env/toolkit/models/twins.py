"""Two networks that read the same tokens, stepped as one."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from nmt_env.toolkit.models.network import Network, Scorer, State


class Twins(Network):
    """Both have one shape, so each list of the state has two halves, and so has phi(s)."""

    def __init__(self, first: Network, second: Network) -> None:
        super().__init__(first.vocabulary, first.languages, first.bos)
        self.first, self.second, self.banned = first, second, first.banned
        self.most_sentences = first.most_sentences
        self.reads_places = first.reads_places and second.reads_places

    def encode(self, source: Tensor, valid: Tensor) -> State:
        a, b = (own.encode(source, valid) for own in (self.first, self.second))
        return State(a.memory + b.memory)

    def decode(self, state: State, inputs: Tensor) -> tuple[Tensor, State]:
        halves = zip(
            (self.first, self.second), *map(_halves, (state.memory, state.cache)), strict=True
        )
        (x, a), (y, b) = (
            own.decode(replace(state, memory=memory, cache=cache), inputs)
            for own, memory, cache in halves
        )
        return torch.cat([x, y], dim=-1), State(state.memory, a.cache + b.cache, a.length)

    def output_layer(self) -> tuple[Tensor, Tensor | None]:
        raise TypeError("each twin has an output layer of its own")

    def save_weights(self, folder: Path) -> dict[str, Any]:
        raise TypeError("each twin is saved on its own")


def summed(first: Scorer, second: Scorer, weight: float) -> Scorer:
    """first + weight * second, of two networks with one shape."""

    def head(hidden: Tensor) -> Tensor:
        x, y = hidden.chunk(2, dim=-1)
        return first.head(x).add_(second.head(y), alpha=weight)

    def chosen(hidden: Tensor, rows: Tensor, actions: Tensor) -> Tensor:
        x, y = hidden.chunk(2, dim=-1)
        return first.chosen(x, rows, actions) + weight * second.chosen(y, rows, actions)

    return Scorer(Twins(first.network, second.network), head, chosen)


def _halves(parts: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
    return parts[: len(parts) // 2], parts[len(parts) // 2 :]
