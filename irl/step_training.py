"""Learning the step scores rho from expert trajectories."""

import torch
from torch import Tensor

from irl.config import RewardConfig
from irl.estimators import all_paths, beam_candidates, sampling_log_probs
from irl.losses import global_nll, ranking_nce, self_normalisation
from irl.trajectories import expert_paths
from nmt_env.rewards.learned import LearnedReward
from nmt_env.rewards.steps import StepScores
from nmt_env.toolkit.models.hardware import mixed_precision
from nmt_env.toolkit.models.network import Network
from nmt_env.toolkit.search.decoding import closed
from nmt_env.toolkit.search.paths import Paths, action_scores, hidden_states
from nmt_env.toolkit.search.sampling import sample
from nmt_env.toolkit.search.translation import translate
from nmt_env.toolkit.training.examples import BatchStream, Example
from nmt_env.toolkit.training.likelihood import local_nll, pairs_nll
from nmt_env.toolkit.training.loop import Budget, Workspace, drive
from nmt_env.toolkit.training.optimiser import Optimiser
from nmt_env.toolkit.training.selection import Best, DevSet, Evaluation
from nmt_env.toolkit.training.supervised import Supervised

SELF_NORMALISATION = 0.5  # the weight of log Z(s)^2 in the warm start
RATES = {"word": 2e-2, "scale": 2e-3, "state": 2e-4, "last_layer": 2e-4}


def new_step_scores(network: Network, config: RewardConfig) -> StepScores:
    """Step scores on `network`, with only what the method trains left trainable."""
    local, last_layer = config.normalisation == "local", config.train == "last-layer"
    # A local model's score is its log-probability, whichever scores were asked for.
    scores = "residual" if local else config.scores
    steps = StepScores(network, scores, own_last_layer=last_layer and (local or scores == "raw"))
    network.requires_grad_(not last_layer)
    steps.theta["scale"].requires_grad_(not local and scores == "residual")
    for name in ("word", "state"):
        steps.theta[name].requires_grad_(
            not local and (scores != "raw" or config.self_normalise > 0)
        )
    return steps.eval()


def global_loss(
    steps: StepScores, batch: list[Example], config: RewardConfig
) -> tuple[Tensor, dict[str, float]]:
    """log Z - R(gold), with the weighted local loss, summed over a batch."""
    network, figures = steps.network, {}
    local = config.likelihood_weight and config.train != "last-layer"
    sources, golds = [source for source, _ in batch], [gold for _, gold in batch]
    with mixed_precision(network.device):
        state = network.start(sources)
    # Autocast caches its casts, so a search without gradients needs a context of its own.
    with mixed_precision(network.device):
        if config.estimator == "nce":
            noise = sample(network.scorer(), sources, config.beam, config.max_length)
            groups = [
                [gold, *(closed(path, network.vocabulary.eos) for path, _ in samples)]
                for gold, samples in zip(golds, noise, strict=True)
            ]
        elif config.estimator == "exact":
            every = all_paths(network.vocabulary, config.max_length or 0)
            groups = [[gold, *(path for path in every if path != gold)] for gold in golds]
        else:
            groups, whole = beam_candidates(
                steps.scorer(),
                sources,
                golds,
                config.beam,
                max_violation=config.estimator == "max-violation",
                max_length=config.max_length,
                state=state,
            )
            figures["gold_survival"] = sum(whole) / len(whole)
    with mixed_precision(network.device):
        paths = read = Paths.of(groups, network.device)
        if local:  # The same pass reads all of gold, which the global loss may end earlier.
            full = [[gold, *group[1:]] for gold, group in zip(golds, groups, strict=True)]
            read = Paths.of(full, network.device)
        hidden = hidden_states(network, state, read)
        gold_states, hidden = hidden[:, :1], hidden[:, :, : paths.mask.shape[2]]
        scores = action_scores(steps.scorer(), hidden, paths).sum(-1)
        if config.estimator == "nce":
            log_q = sampling_log_probs(network.scorer(), hidden, sources, paths, config.max_length)
            loss = ranking_nce(scores, log_q, paths.valid).sum()
        else:
            loss = global_nll(scores, paths.valid).sum()
        figures["global_loss"] = loss.item() / len(batch)
        if local:
            gold = Paths.of([[path] for path in golds], network.device)
            likelihood = local_nll(network, gold_states[:, :, : gold.mask.shape[2]], gold)
            loss = loss + config.likelihood_weight * likelihood
    return loss, figures


def local_loss(steps: StepScores, batch: list[Example], penalty: float = 0.0) -> Tensor:
    """The negative log-likelihood of softmax(rho), plus `penalty` log Z(s)^2, summed."""
    network = steps.network
    with mixed_precision(network.device):
        if not penalty and "last_layer" not in steps.theta:
            return pairs_nll(network, batch)
        hidden, actions = _expert_steps(network, batch)
        scores = steps(hidden)
        loss = torch.nn.functional.cross_entropy(scores, actions, reduction="sum")
        return loss + penalty * self_normalisation(scores).sum()


def train_steps(
    steps: StepScores,
    examples: list[Example],
    dev: DevSet,
    config: RewardConfig,
    workspace: Workspace,
) -> Best:
    """Train rho in place, with a `resolved` config."""
    assert config.epochs is not None and config.learning_rate is not None
    experts = expert_paths(steps.network.vocabulary, examples, config.max_length)
    batches = BatchStream(experts, config.batch_size, config.seed)
    if config.self_normalise:
        _subtract_log_normaliser(steps, [e for i in range(16) for e in batches[i]])

    def loss(batch: list[Example], progress: float) -> tuple[Tensor, dict[str, float]]:
        warming = progress < config.self_normalise
        if warming or config.normalisation == "local":
            steps.train(config.train != "last-layer")
            return local_loss(steps, batch, SELF_NORMALISATION if warming else 0.0), {}
        # Without dropout, so that the search and the loss see the same scores.
        return global_loss(steps.eval(), batch, config)

    def evaluate() -> Evaluation:
        if config.normalisation == "local" and "last_layer" not in steps.theta:
            return dev.evaluate(lambda sources: translate(steps.network, sources, config.beam))
        return dev.evaluate(lambda sources: LearnedReward(steps).translate(sources, config.beam))

    optimiser = Optimiser(
        steps,
        config.learning_rate,
        muon=config.from_scratch,
        weight_decay=0.1 if config.from_scratch else 0.0,
        own_rates=[(p, RATES[name]) for name, p in steps.theta.items() if p.requires_grad],
    )
    best = drive(
        Supervised(steps, optimiser, batches, loss, evaluate, config.seed, size=len),
        Budget(round(config.epochs * batches.per_epoch), config.minutes),
        workspace,
        evaluations=1 if config.keep_last else 2,
        judge_start=not config.keep_last,
    )
    steps.requires_grad_(True)
    return best


def _expert_steps(network: Network, batch: list[Example]) -> tuple[Tensor, Tensor]:
    """(N, D) phi(s) and (N,) actions of every step of the references."""
    paths = Paths.of([[gold] for _, gold in batch], network.device)
    hidden = hidden_states(network, network.start([source for source, _ in batch]), paths)
    return hidden[paths.mask], paths.actions[paths.mask]


@torch.no_grad()
def _subtract_log_normaliser(steps: StepScores, batch: list[Example]) -> None:
    """Start the offsets at the ridge regression of -log Z(s) on phi(s)."""
    hidden, _ = _expert_steps(steps.network, batch)
    log_z = torch.cat([steps.table(part).logsumexp(-1) for part in hidden.split(512)])
    centred = hidden - hidden.mean(0)
    ridge = centred.T @ centred + torch.eye(hidden.shape[1], device=hidden.device)
    state = torch.linalg.solve(ridge, -centred.T @ log_z)
    steps.theta["state"].copy_(state)
    steps.theta["word"].copy_(-(log_z + hidden @ state).mean())
