"""Judging a model on dev, and keeping the best one seen."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from torch import Tensor, nn

from nmt_env.toolkit.models.hardware import mixed_precision
from nmt_env.toolkit.models.network import Network
from nmt_env.toolkit.text.corpus import Pair, sides
from nmt_env.toolkit.text.metrics import corpus_scores, tokenizer_for
from nmt_env.toolkit.training.examples import short_enough
from nmt_env.toolkit.training.logs import format_samples

DEV_PAIRS = 2000  # more add time, and little precision
PARTS = 20


class Evaluation(NamedTuple):
    scores: dict[str, float]
    merit: float  # the checkpoint with the highest is kept
    samples: str = ""


def _merit(scores: dict[str, float]) -> float:
    """BLEU + chrF: either alone is noisier."""
    return scores["bleu"] + scores["chrf"]


class DevSet:
    def __init__(self, network: Network, pairs: Sequence[Pair]) -> None:
        kept = short_enough(network.vocabulary, pairs[:DEV_PAIRS], "dev")
        self.sources, self.references = sides(kept)
        self.examples = list(kept.values())
        self._tokenize = tokenizer_for(network.languages[1], self.references)
        self._device = network.device

    def judge(self, outputs: Sequence[str]) -> Evaluation:
        scores = corpus_scores(outputs, self.references, self._tokenize)
        samples = format_samples(self.sources, outputs, self.references)
        return Evaluation(scores, _merit(scores), samples)

    def standard_error(self, old: Sequence[str], new: Sequence[str]) -> float:
        """Of the difference in merit between two systems, from how it varies over parts of dev."""
        count = min(PARTS, len(old))

        def merit(outputs: Sequence[str], part: int) -> float:
            own = slice(part, None, count)
            return _merit(corpus_scores(outputs[own], self.references[own], self._tokenize))

        gains = [merit(new, part) - merit(old, part) for part in range(count)]
        return statistics.stdev(gains) / count**0.5 if count > 1 else 0.0

    def evaluate(self, translate: Callable[[list[str]], Sequence[str]]) -> Evaluation:
        with mixed_precision(self._device):
            return self.judge(translate(self.sources))


@dataclass
class Best:
    """The weights with the highest merit so far, and every evaluation."""

    merit: float = -float("inf")
    step: int = 0
    weights: dict[str, Tensor] = field(default_factory=dict)
    history: list[dict[str, Any]] = field(default_factory=list)

    def offer(self, module: nn.Module, evaluation: Evaluation, step: int) -> None:
        self.history.append({"step": step, **evaluation.scores})
        if evaluation.merit > self.merit:
            self.merit, self.step = evaluation.merit, step
            self.weights.clear()  # A large model leaves no room for two copies.
            state = module.state_dict(keep_vars=True)  # Tied weights are then one object.
            copies = {own: own.detach().to("cpu", copy=True) for own in set(state.values())}
            self.weights = {name: copies[own] for name, own in state.items()}

    def restore(self, module: nn.Module) -> None:
        if self.weights:
            module.load_state_dict(self.weights)
