"""Mixing the references into policy-gradient training."""

from collections.abc import Sequence

import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback

from nmt_env.toolkit.models.hardware import mixed_precision
from nmt_env.toolkit.models.network import Network
from nmt_env.toolkit.text.corpus import Pair
from nmt_env.toolkit.training import ranks
from nmt_env.toolkit.training.examples import Example, backward_parts, training_examples
from nmt_env.toolkit.training.likelihood import pairs_nll


def add_reference_gradient(
    network: Network, examples: Sequence[Example], count: int, weight: float, seed: Sequence[int]
) -> None:
    """Add the gradient of `weight` times the likelihood loss of `count` random examples."""
    drawn = np.random.default_rng(seed).integers(len(examples), size=count).tolist()
    batch = [examples[index] for index in drawn]
    share, tokens = ranks.shard(batch), sum(len(target) for _, target in batch)
    for rows in backward_parts(network, share):
        with mixed_precision(network.device):
            loss = pairs_nll(network.train(), [share[row] for row in rows]) / tokens
        network.eval()
        (loss * weight).backward()


class ReferenceCallback(BaseCallback):
    """For a stock SB3 algorithm: adds the references' likelihood loss to each of its updates.

    Args:
        references: (source, translation) pairs, of which an update sees `batch_size`.
    """

    def __init__(
        self, references: Sequence[tuple[str, str]], weight: float = 1.0, batch_size: int = 32
    ) -> None:
        super().__init__()
        self._pairs = [Pair(*pair) for pair in references]
        self._weight, self._batch_size = weight, batch_size

    def _init_callback(self) -> None:
        self._network: Network = self.model.policy.network  # type: ignore[assignment]
        self._examples = training_examples(self._network.vocabulary, self._pairs)

    def _on_training_start(self) -> None:
        self._hook = self.model.policy.optimizer.register_step_pre_hook(self._before_update)

    def _on_step(self) -> bool:
        return True

    def _on_training_end(self) -> None:
        self._hook.remove()

    def _before_update(self, *_: object) -> None:
        seed = [int(torch.randint(2**31, ()))]
        with torch.enable_grad():
            add_reference_gradient(
                self._network, self._examples, self._batch_size, self._weight, seed
            )
        torch.nn.utils.clip_grad_norm_(self._network.parameters(), 1.0)
