"""The sentence-level weights: learned on held-out pairs, and refitted against a policy."""

import math
from collections.abc import Mapping, Sequence

import torch

from irl.corruptions import Corrupter
from irl.weights import Candidates, fit_weights
from nmt_env.models.hardware import mixed_precision
from nmt_env.rewards.learned import LearnedReward
from nmt_env.search.paths import score_paths
from nmt_env.search.sampling import sample
from nmt_env.text.corpus import Pair, sides
from nmt_env.text.lines import chunks
from nmt_env.text.metrics import corpus_scores, tokenizer_for
from nmt_env.training.episodes import Episodes
from nmt_env.training.examples import short_enough

SAMPLES, TEMPERATURE, BEAM = 8, 0.8, 8


class Refitter:
    pass
