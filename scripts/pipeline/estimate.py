"""`run --dry-run`: a plan's stages, and about how long each takes. It imports no torch."""

from nmt_env.toolkit.text.corpus import Corpus
from nmt_env.toolkit.training.config import PretrainConfig

from .plan import LEAST_DEV, Plan

# Characters of source and target for each second of one thread in float32, for a network of one
# layer of width 100. A pretrained model is taken to be t5-small. All was fitted to timed runs.
TRAINING_RATE = 170_000
PRETRAINED_SIZE = 250


def minutes(plan: Plan, corpus: Corpus) -> dict[str, float]:
    """CPU minutes of each stage, in order."""
    pair = sum(len(source) + len(target) for source, target in corpus.train) / len(corpus.train)

    def cost(config: PretrainConfig, pairs: float) -> float:
        size = (config.layers or 0) * ((config.width or 0) / 100) ** 2
        return pairs * pair * max(4, size or PRETRAINED_SIZE) / TRAINING_RATE / 60

    trained = {"base": plan.pretraining, "start": plan.start, "anchor": plan.anchor}
    stages = {
        name: config.minutes or cost(config, len(corpus.train) * (config.epochs or 0))
        for name, config in trained.items()
        if config
    }
    # The rest is counted in training passes over one pair.
    pairs, tested = len(corpus.train), sum(map(len, corpus.tests.values() or [corpus.dev]))
    sources = len(corpus.mono or corpus.train)
    if plan.model:
        folds = (2 if pairs < 450 else 1) * pairs * (plan.start.epochs or 0)
        folds *= len(corpus.dev) < LEAST_DEV  # A larger dev set stands in for them.
        reward, search, update, report = folds + 12 * min(pairs, 160), 2.5, 1.4, 3
    else:
        judges = len(plan.reward.judges) * (plan.reward.judge_epochs or 0)
        reward, search, update, report = (
            0.6 * judges * pairs + 60 * len(corpus.held_out),
            7,
            2.4,
            30,
        )
    stages["reward"] = cost(plan.start, reward)
    for name, (_, config, _) in plan.agents.items():
        epochs, searches = config.epochs or 0, config.family == "search"
        passes = search * min(1, epochs) + update * epochs if searches else 12 * epochs
        stages[name] = config.minutes or cost(plan.start, sources * passes)
    return stages | {"report": cost(plan.start, report * tested)}
