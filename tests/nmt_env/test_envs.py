import subprocess
import sys
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.env_checker import check_env as check_sb3_env
from stable_baselines3.common.env_util import make_vec_env

from nmt_env import load_reward, make_sb3_env
from nmt_env.rewards.refit import sample_episodes
from nmt_env.toolkit.errors import InputError, TrainingError
from nmt_env.toolkit.search.beam import n_best
from nmt_env.toolkit.search.sampling import sample
from nmt_env.toolkit.text.corpus import Pair

ID = "nmt_env:Translate-v0"
SOURCE, TARGET = "A dog runs.", "Ein Hund rennt."


def play(env, source, text, **options):
    env.reset(options={"source": source, **options})
    steps = [env.step(action) for action in env.unwrapped.actions_for(text)]
    assert [step[2] for step in steps] == [False] * (len(steps) - 1) + [True]
    assert steps[-1][4] == {"translation": text}
    return [step[1] for step in steps]


@pytest.fixture(scope="module")
def short_env(reward):
    return gym.make(ID, reward=reward, max_length=8)


def test_importing_registers_without_torch():
    code = (
        "import sys, gymnasium as g, nmt_env; g.spec('Translate-v0'); print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_both_checkers_are_silent():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(gym.make(ID).unwrapped)
        check_sb3_env(gym.make(ID).unwrapped)
        assert make_vec_env(ID, 2).reset()["source"].shape == (2, 256)


@pytest.mark.parametrize("text", [TARGET, "", "猫 </s> x²"])
def test_step_rewards_sum_to_score(reward, text):
    rewards = play(gym.make(ID), SOURCE, text)
    assert sum(rewards) == pytest.approx(reward.score([SOURCE], [text])[0], abs=1e-3)
    assert rewards == pytest.approx(
        [paid for _, paid in reward.explain([SOURCE], [text])[0]], abs=1e-3
    )


def test_a_transformer_can_be_the_reward(weak_model):
    rewards = play(gym.make(ID, reward=weak_model), SOURCE, TARGET)
    assert sum(rewards) == pytest.approx(
        load_reward(weak_model).score([SOURCE], [TARGET])[0], abs=1e-3
    )


def test_the_length_cap_terminates_and_pays_the_ending(short_env, reward):
    text = "Hund " * 7 + "Hund"
    short_env.reset(options={"source": SOURCE})
    steps = [short_env.step(action) for action in short_env.unwrapped.actions_for(text)[:-1]]
    assert steps[-1][2:4] == (True, False)
    assert sum(step[1] for step in steps) == pytest.approx(
        reward.score([SOURCE], [text])[0], abs=1e-3
    )


@given(st.lists(st.integers(0, 15) | st.integers(0, 500), min_size=8, max_size=8))
def test_any_actions_are_paid_as_whole_episodes_are(short_env, actions):
    observation, _ = short_env.reset(options={"source": SOURCE})
    rewards, task = [], short_env.unwrapped.task
    for action in actions:
        observation, paid, terminated, _, info = short_env.step(action)
        assert observation in short_env.observation_space
        rewards.append(paid)
        if terminated:
            break
    assert len(info["translation"].splitlines()) <= 1
    (whole,) = task.score_episodes([task.sentence(SOURCE)], [actions[: len(rewards)]])
    assert rewards == pytest.approx(whole, abs=1e-3)


@pytest.mark.parametrize("face", ["gymnasium", "sb3"])
def test_batched_rows_restart_apart_and_are_paid_their_score(reward, face):
    count, rng = 6, np.random.default_rng(0)
    if face == "sb3":
        envs = make_sb3_env(count, reward=reward, seed=0)
        observation = envs.reset()
    else:
        envs = gym.make_vec(ID, count, reward=reward)
        observation, _ = envs.reset(seed=0)
    word, totals, episodes = reward.vocabulary.encode(["Hund"])[0][0], np.zeros(count), []
    waiting = np.zeros(count, dtype=bool)
    for _ in range(40):
        sources = reward.vocabulary.decode(observation["source"].tolist())
        actions = np.where(rng.random(count) < 0.25, reward.vocabulary.eos, word)
        observation, paid, done, *_, info = envs.step(actions)
        assert not paid[waiting].any()
        totals += paid
        for row in np.flatnonzero(done):
            text = info[row]["translation"] if face == "sb3" else info["translation"][row]
            episodes.append((sources[row], text, totals[row]))
            totals[row] = 0
        waiting = done & (face == "gymnasium")
    sources, texts, paid = zip(*episodes, strict=True)
    assert len(set(sources)) > 20
    assert paid == pytest.approx(reward.score(sources, texts), abs=2e-3)


def test_seeds_repeat_and_neighbouring_seeds_share_nothing(reward):
    def first(seed):
        return {
            row.tobytes() for row in make_sb3_env(8, reward=reward, seed=seed).reset()["source"]
        }

    assert first(0) == first(0)
    assert not first(0) & first(1)


@pytest.mark.parametrize("metric", ["bleu", "chrf"])
def test_metrics_pay_at_the_end_and_hide_the_reference(metric):
    env = gym.make(ID, reward=metric)
    assert play(env, SOURCE, TARGET, reference=TARGET) == pytest.approx([0, 0, 0, 0, 100])
    first, second = (env.reset(options={"source": SOURCE, "reference": text}) for text in "ab")
    np.testing.assert_equal(first, second)
    with pytest.raises(InputError, match="needs a reference"):
        env.reset(options={"source": SOURCE})


def test_a_function_is_paid_on_the_text_and_nan_names_the_sentence():
    env = gym.make(ID, reward=lambda _, texts: [len(text) or np.nan for text in texts])
    assert sum(play(env, SOURCE, TARGET)) == len(TARGET)
    with pytest.raises(TrainingError, match="nan for 'A dog runs.'"):
        play(env, SOURCE, "")


def test_another_vocabulary_is_paid_on_the_finished_text(reward):
    env = gym.make(ID, vocabulary="tests/format_1/model")
    *early, last = play(env, SOURCE, TARGET)
    assert not any(early)
    assert last == pytest.approx(reward.score([SOURCE], [TARGET])[0], abs=1e-3)


def test_new_weights_reach_the_environment_but_not_the_reward(reward):
    env = gym.make(ID, reward=reward)
    before = play(env, SOURCE, TARGET)
    env.unwrapped.task.set_weights({"length": reward.weights["length"] + 1})
    assert play(env, SOURCE, TARGET) == pytest.approx([paid + 1 for paid in before], abs=1e-4)
    assert sum(before) == pytest.approx(reward.score([SOURCE], [TARGET])[0], abs=1e-3)


def test_masks_and_rendering(reward):
    env = gym.make(ID, reward=reward, render_mode="ansi")
    play(env, SOURCE, TARGET)
    assert env.render() == f"{SOURCE}\n> {TARGET}"
    assert np.flatnonzero(~env.unwrapped.action_masks()).tolist() == reward.vocabulary.banned


def test_misuse_is_named(short_env):
    with pytest.raises(InputError, match="max_length is 8"):
        short_env.reset(options={"source": "dog " * 9})
    with pytest.raises(InputError, match="sorce"):
        short_env.reset(options={"sorce": SOURCE})
    short_env.reset(options={"source": SOURCE})
    with pytest.raises(InputError, match="integer action"):
        short_env.step(10**6)


def test_stepping_sampling_and_search_share_one_length_cap():
    env, network = gym.make(ID), load_reward().network
    network.output_bias.data[300] += 1000  # It never chooses to end.
    env.reset(options={"source": SOURCE})
    stepped = [300]
    while not env.step(300)[2]:
        stepped.append(300)
    source = network.vocabulary.encode([SOURCE])
    assert len(stepped) == 3 * len(source[0]) + 10
    assert sample(network.scorer(), source, 1) == [[(stepped, 0.0)]]
    assert n_best([network.scorer()], source, 1)[0][0].tokens == [*stepped, network.vocabulary.eos]
    (episodes,) = sample_episodes(network.scorer(), [Pair(SOURCE, TARGET)], 1)
    assert episodes.actions == [stepped] and episodes.log_q[1] == 0


def test_vector_reset_takes_a_seed_for_each_row_and_a_mask(reward):
    envs, single = gym.make_vec(ID, 3, reward=reward), gym.make(ID, reward=reward)
    _, info = envs.reset(seed=[5, 6, 5])
    assert info["source"].tolist() == [single.reset(seed=n)[1]["source"] for n in (5, 6, 5)]
    envs.step(np.full(3, 300))
    observation, info = envs.reset(options={"reset_mask": np.array([False, True, False])})
    assert observation["target_length"][:, 0].tolist() == [1, 0, 1]
    assert info["_source"].tolist() == [False, True, False]


def test_real_text_is_never_paid_the_built_in_reward_unasked(small_folder):
    with pytest.raises(InputError, match="pass reward="):
        gym.make(ID, data=small_folder, pair="en-de")
