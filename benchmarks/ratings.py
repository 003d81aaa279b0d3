"""A reward on an encoder against people's ratings, with the encoder's own cosine beside it.

FOLDER holds mlqe-en-de/, mlqe-ro-en/ and mlqe-et-en/, each with corpus/ and rated-SPLIT.source,
.output and .rating; paracrawl-en-de/ with rated.en, .de and .label; and chat-en-de/.
"""

import re
from argparse import ArgumentParser
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tabulate import tabulate

import irl
from benchmarks.timing import nmt_irl
from nmt_env import load_corpus, load_reward
from nmt_env.rewards.learned import LearnedReward
from nmt_env.toolkit.text.corpus import Pair, sides
from nmt_env.toolkit.text.lines import clean, read_lines

PAIRS = ("ro-en", "et-en", "en-de")
CONTRASTS = 100  # of each kind, at most


def remembering(reward: LearnedReward) -> LearnedReward:
    """Its encoder reads each text once, for the reward and the cosine."""
    encoder, known = reward.parts[0].encoder, {}
    encode = encoder.encode

    def once(texts):
        new = [tokens for tokens in dict.fromkeys(map(tuple, texts)) if tokens not in known]
        known.update(zip(new, encode(list(map(list, new))), strict=True))
        return [known[tuple(tokens)] for tokens in texts]

    encoder.encode = once
    return reward


def both_scores(reward: LearnedReward, sources: list[str], targets: list[str]) -> np.ndarray:
    """(2, N): the cosine, and what `filter --scores` prints."""
    encoder = reward.parts[0].encoder
    encoded = [encoder.encode(encoder.tokens(list(map(clean, s)))) for s in (sources, targets)]
    cosines = [float(a.sentence @ b.sentence) for a, b in zip(*encoded, strict=True)]
    return np.array([cosines, irl.filter_scores(reward, sources, targets)])


def contrasts(pairs: list[Pair]) -> Iterator[tuple[str, Pair, str]]:
    """English-German pairs whose target has lost a number, a name or a negation."""
    for pair in dict.fromkeys(pairs):
        shared = set(re.findall(r"\w+", pair.source))
        for kind, pattern in [("number", r" \d+\b"), ("name", r"(?<=[a-z,]) [A-Z][a-z]{2,}\b")]:
            for found in re.finditer(pattern, pair.target):
                if found[0].strip() in shared:
                    yield kind, pair, pair.target[: found.start()] + pair.target[found.end() :]
                    break
        if re.search(r"\bnot\b|n't", pair.source) and " nicht " in pair.target:
            yield "negation", pair, pair.target.replace(" nicht ", " ", 1)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--out", type=Path, required=True, help="the rewards are kept here")
    parser.add_argument("--encoder", default="sentence-transformers/LaBSE")
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    args, rows = parser.parse_args(), []
    for pair in PAIRS:
        home, out = args.folder / f"mlqe-{pair}", args.out / pair
        data = ("--data", home / "corpus", "--pair", pair)
        done = nmt_irl("learn-reward", "--encoder", args.encoder, *data, "--out", out)
        print(f"{pair}: learn-reward took {done.seconds:.0f} CPU s and {done.megabytes:.0f} MB")
    for pair in PAIRS:
        home, reward = args.folder / f"mlqe-{pair}", remembering(load_reward(args.out / pair))
        kinds = ("source", "output", "rating")
        *texts, ratings = (read_lines(home / f"rated-{args.split}.{kind}") for kind in kinds)
        scores = both_scores(reward, *texts)
        rows.append([f"Pearson, {pair}", *np.corrcoef(list(map(float, ratings)), scores)[0, 1:]])
    rows.append(["Pearson, mean", *np.mean([row[1:] for row in rows], axis=0)])

    chat = load_corpus(args.folder / "chat-en-de", "en-de")
    found = list(contrasts(chat.dev if args.split == "dev" else chat.tests["test"]))
    for kind in ("number", "name", "negation"):
        own = [row[1:] for row in found if row[0] == kind][:CONTRASTS]
        sources, targets = sides(pair for pair, _ in own)
        right, wrong = (both_scores(reward, sources, t) for t in (targets, [t for _, t in own]))
        rows.append([f"wins against a lost {kind}, of {len(own)}", *(right > wrong).mean(1)])

    if args.split == "test":
        files = (args.folder / f"paracrawl-en-de/rated.{kind}" for kind in ("en", "de", "label"))
        crawled = [row for row in zip(*map(read_lines, files), strict=True) if row[2] in "VAL"]
        sources, targets, labels = map(list, zip(*crawled, strict=True))
        scores, valid = both_scores(reward, sources, targets), np.array(labels) == "V"
        order = np.sign(scores[:, valid, None] - scores[:, None, ~valid])
        rows.append(["ParaCrawl, AUC", *(order.mean((1, 2)) + 1) / 2])
        for name, own in [("valid", valid), ("bad", ~valid)]:
            rows.append([f"ParaCrawl, {name} pairs kept", None, np.mean(scores[1, own] >= 0.5)])
    print(tabulate(rows, ["", "cosine", "filter"], tablefmt="github", floatfmt=".3f"))


if __name__ == "__main__":
    main()
