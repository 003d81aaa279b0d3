"""`run --dry-run`: a plan's stages, and about how long each takes. It imports no torch."""

from nmt_env.toolkit.text.corpus import Corpus
from nmt_env.toolkit.training.config import PretrainConfig

from .plan import Plan

# Characters of source and target for each second of one thread with bfloat16, for a network of
# one layer of width 100. A pretrained model is taken to be t5-small's size.
TRAINING_RATE = 1_000_000
PRETRAINED_SIZE = 75
SEARCH_COST = 3.5  # of searching and paying a source, in training passes over a pair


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
    judges = len(plan.reward.judges) * (plan.reward.judge_epochs or plan.start.epochs or 0)
    stages["reward"] = cost(
        plan.start, 0.6 * judges * len(corpus.train) + 60 * len(corpus.held_out)
    )
    if plan.model:  # Folds are fine-tuned, and the model is searched and paid on their pairs.
        stages["reward"] = (3 if len(corpus.train) < 300 else 1) * stages["start"] + cost(
            plan.start, 4000
        )
    sources, epochs = len(corpus.mono or corpus.train), plan.training.epochs or 0
    passes = SEARCH_COST + 1.5 * epochs if plan.training.family == "search" else 15 * epochs
    stages["policy"] = plan.training.minutes or cost(plan.start, sources * passes)
    stages["report"] = cost(plan.start, 40 * sum(map(len, corpus.tests.values() or [corpus.dev])))
    return stages
