from dataclasses import replace

import gymnasium as gym
import pytest
import torch

import irl
from irl.corruptions import KINDS, UNSEEN, Corrupter
from irl.pool import build_pool
from irl.step_training import new_step_scores, train_steps
from irl.trajectories import expert_paths
from irl.uses.filtering import fit_filter
from nmt_env import load_reward, save_reward, translate
from nmt_env.rewards.features.base import worst
from nmt_env.rewards.features.guards import Guards
from nmt_env.rewards.refit import Episodes
from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.text.corpus import Pair, sides
from nmt_env.toolkit.training.examples import encode_pairs, training_examples
from nmt_env.toolkit.training.loop import Workspace
from nmt_env.toolkit.training.selection import DevSet
from tests.toys import cipher_corpus, tiny_network

CIPHER = cipher_corpus()
SOURCES, TARGETS = sides(CIPHER.dev)


def cipher_network(architecture, epochs):
    network = tiny_network(architecture, "abcdABCD", width=32, dtype=torch.float32)
    irl.pretrain(network, CIPHER, irl.PretrainConfig(epochs=epochs, learning_rate=1e-2))
    return network


@pytest.mark.parametrize("architecture", ["recurrent", "transformer"])
def test_pretraining_learns_a_cipher(architecture):
    outputs = translate(cipher_network(architecture, 20), SOURCES)
    assert sum(output == target for output, target in zip(outputs, TARGETS, strict=True)) >= 40


def test_the_dropout_setting_reaches_a_network_that_was_built_with_another():
    trained = []
    for dropout in (0.0, 0.5):
        network = tiny_network(letters="abcdABCD", dtype=torch.float32)
        irl.pretrain(network, CIPHER, irl.PretrainConfig(epochs=0.2, dropout=dropout))
        trained.append(network.embedding.weight)
    assert not torch.equal(*trained)


@pytest.mark.parametrize(
    "method",
    [
        {},
        {"estimator": "max-violation"},
        {"estimator": "nce"},
        {"scores": "raw"},
        {"scores": "raw", "self_normalise": 0.3},
        {"normalisation": "local"},
        {"scores": "raw", "from_scratch": True, "epochs": 8},
    ],
    ids=str,
)
def test_each_method_learns_a_cipher_from_the_global_loss_alone(method):
    config = replace(irl.RewardConfig(likelihood_weight=0, epochs=5, learning_rate=4e-3), **method)
    config = config.resolved(CIPHER)
    network = cipher_network("recurrent", 0 if config.from_scratch else 2)
    examples, dev = training_examples(network.vocabulary, CIPHER.train), DevSet(network, CIPHER.dev)
    first, *_, last = train_steps(
        new_step_scores(network, config), examples, dev, config, Workspace()
    ).history
    assert last["chrf"] > first["chrf"] + 10


@pytest.mark.parametrize(
    "method", [{"scores": "raw"}, {"scores": "residual"}, {"normalisation": "local"}], ids=str
)
def test_last_layer_training_leaves_the_network_alone(method, small_corpus, tmp_path):
    network = load_reward().network
    before = {name: value.clone() for name, value in network.state_dict().items()}
    config = irl.RewardConfig(train="last-layer", epochs=1, judges=(), keep_last=True, **method)
    reward, _ = irl.learn_reward(network, small_corpus, config)
    torch.testing.assert_close(network.state_dict(), before, atol=0, rtol=0)
    assert reward.steps.theta.get("last_layer", reward.steps.theta["state"]).any()
    save_reward(reward, tmp_path)
    assert load_reward(tmp_path).score(*sides(small_corpus.dev)) == reward.score(
        *sides(small_corpus.dev)
    )


def test_a_users_feature_gets_a_weight_with_the_right_sign(small_corpus, tmp_path):
    known = set(small_corpus.held_out)

    def hits(sources, targets):
        return [pair in known for pair in zip(sources, targets, strict=True)]

    features = {"hits": hits, "misses": lambda *texts: [not hit for hit in hits(*texts)]}
    config = irl.RewardConfig(epochs=0, judges=())
    reward, record = irl.learn_reward(
        load_reward().network, small_corpus, config, features=features
    )
    assert reward.weights["hits"] > 0.3 and reward.weights["misses"] < -0.3
    assert record["feature_counts"]["hits"]["expert"] == 1
    save_reward(reward, tmp_path)
    assert load_reward(tmp_path, features=features).weights == reward.weights
    with pytest.raises(InputError, match="hits"):
        load_reward(tmp_path)


@pytest.mark.parametrize(
    ("change", "sign"), [(lambda text: text.split()[0], 1), (lambda text: f"{text} und", -1)]
)
def test_refitting_pushes_length_back_and_keeps_the_weights_positive(reward, corpus, change, sign):
    refitter = irl.Refitter(reward, corpus.held_out[:40])
    episodes = [
        Episodes(change(target), [change(target)], [-9.0, 0.0]) for _, target in refitter.pairs
    ]
    weights = refitter(episodes, reward.weights)
    assert sign * (weights["length"] - reward.weights["length"]) > 0.1
    assert weights["steps"] > 0 and weights["adequacy"] >= 0


def test_the_shipped_reward_passes_its_probe(reward, corpus):
    shares = irl.probe(reward, corpus.dev[:100])
    assert tuple(shares) == (*KINDS, *UNSEEN)
    assert min(shares.values()) >= 0.95
    assert (
        irl.probe(reward.with_weights(dict.fromkeys(reward.weights, 0)), corpus.dev[:9])["empty"]
        == 0
    )


def test_filter_scores_compare_across_sources(reward, corpus):
    pairs, corrupter = corpus.dev[:60], Corrupter(corpus.dev)
    good = irl.filter_scores(reward, *sides(pairs))
    for kind in ("misaligned", "truncated", "copied"):
        bad = irl.filter_scores(
            reward, sides(pairs)[0], [corrupter.corrupt(pair, kind) for pair in pairs]
        )
        assert sum(g > b for g in good for b in bad) / 60**2 > 0.98
    assert irl.filter_scores(reward, ["A dog.", "dog " * 2000], ["", "Hund"]) == [0, 0]


def test_a_filter_fitted_on_noisy_pairs_finds_swapped_words_and_boilerplate(reward, corpus):
    boilerplate, corrupter = "Der alte Hund rennt heute.", Corrupter(corpus.dev)
    noisy = [
        Pair(pair.source, boilerplate) if index % 5 == 0 else pair
        for index, pair in enumerate(corpus.held_out[:150])
    ]
    assert Corrupter(noisy).corrupt(noisy[1], "generic") == boilerplate
    reward = replace(reward, uses={"filter": fit_filter([build_pool(reward, noisy)])})
    sources, targets = sides(corpus.dev[:100])
    swapped = [corrupter.corrupt(pair, "swapped") or "" for pair in corpus.dev[:100]]
    clean, *corrupted = (
        sum(score >= 0.5 for score in irl.filter_scores(reward, sources, texts))
        for texts in (targets, swapped, [boilerplate] * 100)
    )
    assert clean >= 90 and max(corrupted) <= 15


def test_the_worst_token_of_a_long_line_does_not_grow_with_it():
    assert worst([-1.0, -30.0, -2.0]) == pytest.approx(-30)
    assert worst([-1.0, -5.0] * 200) == pytest.approx(worst([-1.0, -5.0] * 20))


def test_text_without_spaces_is_corrupted_by_the_character():
    pairs = [Pair("A cat runs.", "猫が庭を走る。"), Pair("A dog sleeps.", "犬が家で寝る。")]
    assert Corrupter(pairs).corrupt(pairs[0], "truncated") == "猫が庭"


def test_expert_trajectories_replay(reward, corpus):
    env = gym.make("nmt_env:Translate-v0", reward=reward)
    for pair, trajectory in zip(
        corpus.dev[:3], irl.expert_trajectories(env, corpus.dev), strict=False
    ):
        assert reward.vocabulary.decode([trajectory.actions]) == [pair.target]
        for step, state in enumerate(trajectory.states):
            assert (
                state["target"][: state["target_length"][0]].tolist() == trajectory.actions[:step]
            )
        assert [sum(trajectory.rewards)] == pytest.approx(reward.score(*sides([pair])), abs=1e-3)


def overlap(sources, targets):
    return [-abs(len(x.split()) - len(y.split())) for x, y in zip(sources, targets, strict=True)]


def test_a_reward_with_no_translator_scores_filters_probes_and_pays(small_corpus, tmp_path):
    features = {"overlap": overlap, "shouts": lambda _, targets: [t.isupper() for t in targets]}
    machine = {source: [target.upper()] for source, target in small_corpus.train}
    reward, record = irl.learn_reward(None, small_corpus, features=features, negatives=machine)
    assert reward.weights["overlap"] > 0 > reward.weights["shouts"] + 2
    assert record["for_decoding"] == {} and "steps" not in record["feature_counts"]
    save_reward(reward, tmp_path)
    loaded, pairs = load_reward(tmp_path, features=features), sides(small_corpus.dev)
    assert loaded.score(*pairs) == reward.score(*pairs)
    assert [sum(paid for _, paid in row) for row in loaded.explain(*pairs)] == reward.score(*pairs)
    assert irl.probe(loaded, small_corpus.dev)["copied"] == 1
    good, copied = (irl.filter_scores(loaded, pairs[0], texts) for texts in pairs[::-1])
    assert sum(good) > 5 * sum(copied)
    env = gym.make("nmt_env:Translate-v0", reward=loaded, vocabulary=load_reward().folder)
    (trajectory,) = irl.expert_trajectories(env, [("A dog runs.", "Hund")])
    assert [sum(trajectory.rewards)] == loaded.score(["A dog runs."], ["Hund"]) != [0]
    with pytest.raises(InputError, match="no translator"):
        loaded.translate(["A dog runs."])


def test_folds_share_one_fit(reward, corpus):
    bare = replace(reward, steps=None, weights={})
    folds = [(bare, corpus.held_out[:20]), (bare, corpus.held_out[20:50])]
    fitted, record = irl.fit_reward(bare, folds)
    mean = bare.features(*sides(corpus.held_out[:50]))[:, 0].mean()
    assert record["feature_counts"]["adequacy"]["expert"] == pytest.approx(mean, rel=0.1)
    assert fitted.weights["adequacy"] > 0 and fitted.uses["filter"]


def test_the_config_resolves_every_setting_that_is_used(small_corpus):
    default = irl.RewardConfig().resolved(small_corpus)
    assert (default.train, default.epochs, default.judge_epochs) == ("weights", 0, 14)
    steps = irl.RewardConfig(estimator="nce").resolved(small_corpus)
    assert (steps.train, steps.epochs, steps.learning_rate) == ("full", 2, 5e-5)
    assert all(own.resolved(small_corpus) == own for own in (default, steps))
    with pytest.raises(InputError, match="leaves the step scores alone"):
        irl.RewardConfig(train="weights", epochs=1)


def test_the_fit_reads_the_actions_that_the_environment_replays(reward):
    pairs = [Pair("A dog runs.", "Ein Hund rennt."), Pair("A dog.", "Ein Hund " * 20 + "rennt.")]
    env = gym.make("nmt_env:Translate-v0", reward=reward)
    replayed = list(irl.expert_trajectories(env, pairs))
    whole = encode_pairs(reward.vocabulary, pairs)
    short, capped = (path for _, path in expert_paths(reward.vocabulary, whole))
    assert [short, capped[:-1]] == [own.actions for own in replayed] and len(capped) < len(
        whole[1][1]
    )
    weights = torch.tensor([reward.weights[name] for name in reward.feature_names]).double()
    read = build_pool(reward, pairs).candidates.features[:, 0] @ weights
    assert read.tolist() == pytest.approx([sum(own.rewards) for own in replayed], rel=0.05, abs=0.1)


def test_refitting_scores_the_sampled_path_and_not_its_text(reward, corpus):
    """Words spelled out letter by letter give the reference's text, but are paid far less."""
    vocabulary, refitter = reward.vocabulary, irl.Refitter(reward, corpus.held_out[:12])
    ids = {
        piece: token for token, piece in enumerate(vocabulary.pieces(list(range(vocabulary.size))))
    }
    texts = sides(refitter.pairs)[1]
    spelled = [[*(ids[c] for c in f" {t}".replace(" ", "▁")), vocabulary.eos] for t in texts]
    assert vocabulary.decode(spelled) == texts

    task = gym.make("nmt_env:Translate-v0", reward=reward).unwrapped.task
    paid = task.score_episodes([task.sentence(pair.source) for pair in refitter.pairs], spelled)
    counts = reward.features(*sides(refitter.pairs), spelled)
    weights = [reward.weights[name] for name in reward.feature_names]
    assert (counts @ weights).tolist() == pytest.approx(list(map(sum, paid)), rel=1e-4)

    def refitted(paths):
        rows = zip(texts, paths, strict=True)
        return refitter(
            [Episodes(t, [t], [0.0, -30.0], p and [p]) for t, p in rows], reward.weights
        )

    assert refitted(spelled) != refitted([None] * len(texts)) == refitted(vocabulary.encode(texts))


def test_one_fit_matches_every_count_and_decoding_changes_only_the_bonus(small_corpus, tmp_path):
    config = irl.RewardConfig(judge_epochs=1)
    reward, record = irl.learn_reward(load_reward().network, small_corpus, config)
    assert record["history"] == [] and set(record["for_decoding"]) <= {"length", "steps"}
    prior = {"steps": 1.0, **Guards.prior}
    for name, row in record["feature_counts"].items():
        # At the optimum, only the prior's pull keeps a free weight's two counts apart.
        pull = (prior.get(name, 0) - row["weight"]) / len(set(small_corpus.held_out))
        gap = row["expected"] - row["expert"] - pull
        assert gap > -1e-3 if row["weight"] == 0 else abs(gap) < 1e-3
        assert reward.weights[name] == record["for_decoding"].get(name, row["weight"])
    save_reward(reward, tmp_path)
    pairs = sides(small_corpus.dev)
    assert irl.filter_scores(load_reward(tmp_path), *pairs) == irl.filter_scores(reward, *pairs)
    assert (load_reward(tmp_path).features(*pairs) == reward.features(*pairs)).all()


def test_the_pool_holds_no_kind_that_the_probe_calls_unseen(reward, corpus):
    assert set(build_pool(reward, corpus.held_out[:8]).kinds) == {"reference", *KINDS}
    assert not set(KINDS) & set(UNSEEN)


def test_the_unseen_omissions_keep_the_final_stop():
    pairs = [
        Pair(c, f"Ein Mann{c} Max{c} hat ein rotes{c} Buch{c} auf See{c}.") for c in "abcdefghij"
    ]
    assert dict(Corrupter(pairs).each(pairs[-1], ("halved", "no_modifier", "no_last_phrase"))) == {
        "halved": "Ein Mannj Maxj hat.",
        "no_modifier": "Ein Mannj Maxj hat ein Buchj auf Seej.",
        "no_last_phrase": "Ein Mannj Maxj hat ein rotesj Buchj.",
    }
