"""The run's models, scored as Multi30k results are published: lowercased and Moses-tokenised.

The models read and write raw text. Their output is prepared as the dataset's `tok` files were.
"""

from argparse import ArgumentParser
from functools import partial
from pathlib import Path

from nmt_cli.options import add_corpus
from sacremoses import MosesPunctNormalizer, MosesTokenizer

from nmt_env import load_corpus, load_network, load_reward, translate
from nmt_env.rewards.learned import REWARD_BEAM
from nmt_env.toolkit.models.hardware import mixed_precision
from nmt_env.toolkit.search.translation import ranked_translations
from nmt_env.toolkit.text.corpus import sides
from nmt_env.toolkit.text.metrics import corpus_scores


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--run", type=Path, required=True, help="a folder written by `nmt-irl run`")
    parser.add_argument("--tok", type=Path, required=True, help="the tokenised corpus folder")
    add_corpus(parser)
    args = parser.parse_args()
    raw, tok = load_corpus(args.data, args.pair), load_corpus(args.tok, args.pair)
    normaliser, moses = MosesPunctNormalizer(raw.languages[1]), MosesTokenizer(raw.languages[1])
    policy, reward = load_network(args.run / "policy"), load_reward(args.run / "reward")

    def reranked(own_weight: float, sources: list[str]) -> list[str]:
        ranker = reward.reranker(own_weight)
        lists = ranked_translations(policy.scorer(), ranker, sources, REWARD_BEAM)
        return [best.text for best, *_ in lists]

    systems = {
        "the raw references (a check)": None,
        "policy --beam 1": partial(translate, policy, beam=1),
        "policy --beam 5": partial(translate, policy),
        **{f"policy --rerank reward --own-weight {w}": partial(reranked, w) for w in (0, 2)},
    }
    print("| `translate` | dev BLEU | `test` BLEU |\n|---|---|---|")
    for name, system in systems.items():
        scores = []
        for pairs, prepared in [(raw.dev, tok.dev), (raw.tests["test"], tok.tests["test"])]:
            with mixed_precision(policy.device):
                outputs = system(sides(pairs)[0]) if system else sides(pairs)[1]
            lines = [
                moses.tokenize(normaliser.normalize(text.lower()), return_str=True)
                for text in outputs
            ]
            scores.append(corpus_scores(lines, sides(prepared)[1], "none")["bleu"])
        print(f"| {name} | {scores[0]:.1f} | {scores[1]:.1f} |", flush=True)


if __name__ == "__main__":
    main()
