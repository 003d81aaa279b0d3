"""Train a translator against a reward.

It practises on the corpus's untranslated text, or on the training sources if there is none.
The policy that is best on dev is kept, the untrained one included.
"""

from argparse import ArgumentParser, Namespace

from agents.config import AgentConfig, TrainingConfig

from .. import options
lazy from .. import tables
lazy from ..pipeline import stages


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=f"the anchor: {options.MODEL_HELP}")
    parser.add_argument(
        "--reward", required=True, help="a reward folder, any MODEL, bleu, chrf, or MODULE:FUNCTION"
    )
    options.add_training(parser)
    options.add_features(parser)
    options.add_settings(parser, TrainingConfig)
    options.add_settings(parser, AgentConfig)


def main(args: Namespace) -> None:
    config = options.read_settings(args, TrainingConfig)
    agent = options.read_settings(args, AgentConfig)
    corpus = options.read_corpus(args, args.model, needs_train=False)

    out = stages.Output(args.out, args.overwrite)
    results = stages.agent_stage(corpus, config, agent, out, args.model, args.reward, args.feature)
    stages.show(f"{corpus.name} {corpus.pair}\n{tables.history_table(results)}")
