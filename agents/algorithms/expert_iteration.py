"""Expert iteration (Anthony et al., 2017)."""

from agents.memory import SearchAgent
from nmt_env.toolkit.training.likelihood import pairs_nll


class ExpertIteration(SearchAgent):
    """Imitates the path that search found best, by likelihood. This is no policy gradient."""

    def train(self) -> None:
        examples, network = self.rollout.examples, self.policy.network
        loss = self.backward(
            examples, lambda rows: pairs_nll(network.train(), [examples[row] for row in rows])
        )
        network.eval()
        self.logger.record("train/loss", loss)
        self.apply_gradients()
