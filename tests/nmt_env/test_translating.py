from itertools import product
from math import inf, nan

import pytest

from nmt_env import InputError, load_network, n_best, save_network, translate
from nmt_env.rewards.folder import BUILT_IN

ENGLISH, GERMAN = ["A dog runs.", "A cat sleeps."], ["Ein Hund rennt.", "Eine Katze schläft."]


def test_a_network_a_reward_or_a_path_translates_every_sentence(reward):
    for model in (reward.network, reward, BUILT_IN, str(BUILT_IN)):
        assert translate(model, [" ".join(ENGLISH), "", *ENGLISH]) == [
            " ".join(GERMAN),
            "",
            *GERMAN,
        ]
        with pytest.raises(TypeError, match="list of texts"):
            translate(model, "A dog.")


@pytest.mark.parametrize("reranked", [False, True])
def test_a_lines_n_best_are_the_best_combinations_of_its_sentences(reward, reranked):
    sentences = [*ENGLISH, "The old man sees the ball."]
    options = {"beam": 6, "rerank": reward if reranked else None}
    *lists, line = n_best(reward.network, [*sentences, " ".join(sentences)], 6, **options)
    every = [(sum(t.score for t in way), " ".join(t.text for t in way)) for way in product(*lists)]
    scores, texts = zip(*sorted(every, reverse=True)[:6], strict=True)
    assert [t.text for t in line] == list(texts)
    assert [t.score for t in line] == pytest.approx(scores)


def test_a_network_trained_on_longer_lines_reads_them_whole_if_it_loses_nothing(
    tmp_path, monkeypatch
):
    network, line = load_network(BUILT_IN), " ".join(ENGLISH)
    network.adapt_to([(line, "")] * 19 + [(ENGLISH[0], "")] * 50)
    assert network.most_sentences == 1
    network.adapt_to([(line, "")] * 20 + [(f"{line} {line}", "")] * 5)
    save_network(network, tmp_path)
    network = load_network(tmp_path)
    assert network.most_sentences == 2
    assert translate(network, [line]) == [" ".join(GERMAN)]  # Whole, it gives one sentence.
    monkeypatch.setattr(network.vocabulary, "decode", lambda paths: ["Ja. Nein."] * len(paths))
    assert translate(network, [line]) == ["Ja. Nein."]
    assert translate(network, [f"{line} {line}"]) == [" ".join(["Ja. Nein."] * 4)]


def test_markup_survives_a_model_that_cannot_copy_it(reward, caplog):
    texts = ["<p>A dog runs.</p>", "https://a.org/?lang=en", "A dog runs {n} A cat sleeps."]
    assert translate(reward, texts) == [
        "<p>Ein Hund rennt.</p>",
        "https://a.org/?lang=en",
        "Ein Hund rennt {n} Eine Katze schläft.",
    ]
    assert caplog.messages == ["line 3 was translated in fragments, to keep its markup"]


def test_the_length_limit_is_a_sentences_and_need_not_stop_the_rest(reward):
    texts = ["A dog runs. " * 600, "dog " * 2000, ENGLISH[1]]
    with pytest.raises(InputError, match="line 2 has .* limit is 1024"):
        translate(reward, texts)
    assert translate(reward, texts, strict=False) == [" ".join(GERMAN[:1] * 600), "", GERMAN[1]]


def test_a_margin_of_zero_is_greedy_and_n_best_keeps_its_whole_beam(weak_model, corpus):
    sources = [source for source, _ in corpus.dev[:40]]
    greedy, whole = translate(weak_model, sources, 1), translate(weak_model, sources, margin=inf)
    assert translate(weak_model, sources, margin=0) == greedy != whole
    assert [own[0].text for own in n_best(weak_model, sources)] == whole
    with pytest.raises(InputError, match="margin must be at least 0"):
        translate(weak_model, sources, margin=nan)
