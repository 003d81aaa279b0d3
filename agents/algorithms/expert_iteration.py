"""Expert iteration (Anthony et al., 2017)."""

from agents.memory import SearchAgent
from nmt_env.toolkit.models.hardware import mixed_precision
from nmt_env.toolkit.training.likelihood import pairs_nll


class ExpertIteration(SearchAgent):
    """Imitates the path that search found best, by likelihood. This is no policy gradient."""

    def train(self) -> None:
        batch, network = self.rollout, self.policy.network
        rows = zip(batch.sentences, batch.remembered, strict=True)
        if examples := [(s.tokens, path.actions) for s, path in rows] + batch.references:
            with mixed_precision(network.device):
                loss = pairs_nll(network.train(), examples) / batch.tokens
            network.eval()
            loss.backward()
            self.logger.record("train/loss", loss.item())
        self.apply_gradients()
