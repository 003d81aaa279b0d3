import pytest

from nmt_env.toolkit.text.sentences import join_sentences, split_sentences


@pytest.mark.parametrize(
    ("language", "sentences"),
    [
        ("en", []),
        ("en", ["Dr. Smith is here.", "Is he asleep?", "Yes"]),
        ("en", ["1. Open Config.Json now.", "Thanks! 😀"]),
        ("en", ['<p title="A. B">It runs.</p>', "<p>See http://a.b/C.D now.</p>"]),
        ("en", ['He said "It is shut.', 'Go home."', "(We left.", "They stayed.)"]),
        ("src", ["A dog runs.", "A man waits."]),
        *[(code, ["Am 3. Mai geht er.", "Gut."]) for code in ("de", "deu", "de_DE", "German")],
        ("zho_Hans", ["你好。", "我很好！", "OK吗？"]),
        ("hi", ["यह घर है।", "वह पेड़ है।"]),
    ],
)
def test_splitting_undoes_joining(language, sentences):
    assert split_sentences(join_sentences(sentences), language) == sentences


def test_only_scripts_with_spaces_are_joined_by_one():
    assert join_sentences(["Ja.", "", "Nein."]) == "Ja. Nein."
    assert join_sentences(["はい。", "いいえ。"]) == "はい。いいえ。"
    assert join_sentences(["네.", "아니요."]) == "네. 아니요."
