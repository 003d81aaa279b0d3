"""A reward that pays two translators' log-probabilities step by step."""

import copy

import pytest
import torch

from agents import MAPO, TranslationPolicy
from irl.refitting import Refitter, searchable
from nmt_env import load_network, make_sb3_env, save_network
from nmt_env.rewards.features.guards import Guards
from nmt_env.rewards.features.original import Original
from nmt_env.rewards.features.wording import Wording
from nmt_env.rewards.folder import BUILT_IN
from nmt_env.rewards.learned import LearnedReward
from nmt_env.rewards.refit import Episodes
from nmt_env.rewards.steps import StepScores
from nmt_env.toolkit.search.paths import score_paths
from nmt_env.toolkit.text.corpus import sides
from tests.tiny_translators import save_tiny_translator

WEIGHTS = {"steps": 0.6, "original": 0.3, "length": 0.5, "too_short": 2.0}


@pytest.fixture(params=["built-in", "t5"])
def adapted(request, corpus, tmp_path):
    """The reward, and its translator's folder."""
    texts = [text for pair in corpus.train[:200] for text in pair]
    name = save_tiny_translator("t5", tmp_path, texts) if request.param == "t5" else BUILT_IN
    original = load_network(name, "en-de")
    tuned = copy.deepcopy(original, {id(original.vocabulary): original.vocabulary})
    torch.manual_seed(0)
    for weight in tuned.parameters():
        weight.data += 0.02 * torch.randn_like(weight)
    save_network(tuned, tmp_path / "tuned")
    parts = [Original(original), Guards()]
    return LearnedReward(StepScores(tuned).eval(), parts, WEIGHTS), tmp_path / "tuned"


def test_each_step_pays_both_models_and_the_episode_pays_r(adapted, corpus):
    (reward, model), (source, target) = adapted, corpus.dev[0]
    env = make_sb3_env(1, reward=reward, data=corpus, vocabulary=model)
    env.set_options({"source": source})
    env.reset()
    (path,) = reward.vocabulary.encode([target])
    paid = [env.step(torch.tensor([action]).numpy())[1].item() for action in path]
    assert sum(paid) == pytest.approx(reward.score([source], [target])[0], abs=1e-3)
    assert paid == pytest.approx([r for _, r in reward.explain([source], [target])[0]], abs=1e-3)
    tokens = reward.vocabulary.encode([source], source=True)
    networks = reward.network, reward.parts[0].network
    tuned, given = (score_paths(own.scorer(), tokens, [path[:1]])[0] for own in networks)
    assert paid[0] == pytest.approx(0.6 * tuned + 0.3 * given + 0.5, abs=1e-3)


def test_search_and_features_agree_with_what_odd_paths_are_paid(adapted, corpus):
    reward, model = adapted
    env = make_sb3_env(1, reward=reward, data=corpus, vocabulary=model, max_length=100)
    agent, sources = MAPO(TranslationPolicy, env), sides(corpus.dev[:3])[0]
    sentences = list(map(agent.task.sentence, sources))
    found = agent.search(sentences)
    paid = agent.task.score_episodes(sentences, [own.actions for own in found])
    assert [own.reward for own in found] == pytest.approx(list(map(sum, paid)), rel=0.02, abs=0.2)

    vocabulary = reward.vocabulary
    path = vocabulary.encode(["Ein"])[0][:-1] + vocabulary.encode(["Hund"])[0][::-1][1:]
    path.append(vocabulary.eos)
    counts = reward.features(sources[:1], vocabulary.decode([path]), [path])[0]
    total = sum(WEIGHTS.get(k, 0) * v for k, v in zip(reward.feature_names, counts, strict=True))
    assert total == pytest.approx(
        sum(agent.task.score_episodes(sentences[:1], [path])[0]), abs=1e-3
    )


def test_decoding_shares_the_weight_between_the_models_and_tempers_wording(reward):
    own = LearnedReward(reward.steps, [Original(reward.network), Wording({})])
    fitted = {"steps": 0.0, "original": 0.9, "wording": 3.0}
    assert searchable(own, fitted) == pytest.approx({"steps": 0.6, "original": 0.3, "wording": 1})
    ratio = {"steps": 1.0, "original": -0.5, "wording": 0.0}
    assert searchable(own, ratio) == ratio
    assert searchable(reward, {"steps": 0.0}) == {"steps": 0.1}


def test_refitting_keeps_the_word_bonus_under_its_ceiling(reward, corpus):
    own = LearnedReward(reward.steps, [Original(reward.network)])
    refitter = Refitter(own, corpus.held_out[:12])
    short = [Episodes("Ein", ["Ein"], [-9.0, 0.0]) for _ in refitter.pairs]
    weights = refitter(short, own.weights | {"length": 50.0})
    assert weights["length"] == pytest.approx(1.1 * (weights["steps"] + abs(weights["original"])))
