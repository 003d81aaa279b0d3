"""Tiny random models of each family, checked against Transformers' own forward pass."""

import json
import os
import subprocess
import sys

import pytest
import torch
import transformers

import irl
from agents import GRPO, AgentConfig, TranslationPolicy
from nmt_env import load_network, load_reward, make_sb3_env, save_network, save_reward, translate
from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.fast import hf_decoders
from nmt_env.toolkit.models.huggingface import HuggingFaceNetwork
from nmt_env.toolkit.models.network import pad
from nmt_env.toolkit.search.beam import n_best
from nmt_env.toolkit.text.corpus import Pair
from nmt_env.toolkit.training import pretraining
from nmt_env.toolkit.training.optimiser import Optimiser
from tests.tiny_translators import save_tiny_translator

SOURCES = ["A dog runs.", "The old woman sees two small cats in the garden."]


@pytest.fixture(scope="module")
def make(tmp_path_factory, corpus):
    def make(family, tags=()):
        texts = [text for pair in corpus.train[:200] for text in pair]
        return save_tiny_translator(family, tmp_path_factory.mktemp(family), texts, tags)

    return make


@pytest.mark.parametrize(
    ("family", "prompt"),
    [
        ("t5", ["<pad>"]),
        ("flan", ["<pad>"]),
        ("marian", ["<pad>"]),
        ("m2m100", ["</s>", "__de__"]),
        ("nllb", ["</s>", "deu_Latn"]),
        ("mbart50", ["</s>", "de_DE"]),
        ("mbart25", ["de_DE"]),
    ],
)
@pytest.mark.parametrize("stepped", [True, False])
def test_search_scores_equal_transformers(make, family, prompt, stepped, tmp_path, monkeypatch):
    if not stepped:  # An internal is missing, or gives other values.
        monkeypatch.delattr(hf_decoders.SteppedT5, "_parts")
        monkeypatch.setattr(
            hf_decoders.SteppedBart, "_embed", lambda _, d, ids, __: d.embed_tokens(ids)
        )
    folder = make(family)
    save_network(load_network(folder, "en-de"), tmp_path)
    network, original = (
        load_network(tmp_path),
        transformers.AutoModelForSeq2SeqLM.from_pretrained(folder),
    )
    vocabulary = network.vocabulary
    assert (type(network) is HuggingFaceNetwork) != stepped
    assert vocabulary.pieces(vocabulary.prompt) == prompt
    assert vocabulary.encode(["a </s> b"])[0].count(vocabulary.eos) == 1
    sources = vocabulary.encode(SOURCES, source=True)
    for source, paths in zip(
        sources, n_best([network.scorer()], sources, 3, max_length=6), strict=True
    ):
        for tokens, score in paths:
            inputs = pad([vocabulary.prompt + tokens[:-1]], 0, "cpu")[0]
            logits = original(torch.tensor([source]), decoder_input_ids=inputs).logits[
                0, -len(tokens) :
            ]
            logits[:, vocabulary.banned] = -torch.inf
            assert score == pytest.approx(
                logits.log_softmax(-1)[range(len(tokens)), tokens].sum().item(), abs=1e-3
            )


@pytest.mark.parametrize("family", ["t5", "marian"])
def test_as_the_policy_and_as_the_rewards_network(make, family, small_corpus, tmp_path):
    folder = make(family)
    env = make_sb3_env(
        1, reward=load_reward(), data=small_corpus, vocabulary=folder, max_length=100
    )
    agent = GRPO(TranslationPolicy, env, AgentConfig(batch_size=2), seed=0).learn(1)
    changed = map(
        torch.equal, agent.policy.network.parameters(), agent.anchor.parameters(), strict=True
    )
    assert not all(changed)

    few = type(small_corpus)(
        "few", ("en", "de"), *[[p for p in small_corpus.train if len(p.source) < 20][:3]] * 3
    )
    config = irl.RewardConfig(train="last-layer", scores="raw", epochs=1, judges=(), beam=2)
    reward, _ = irl.learn_reward(load_network(folder, "en-de"), few, config)
    save_reward(reward, tmp_path)
    assert load_reward(tmp_path).score(SOURCES, SOURCES) == pytest.approx(
        reward.score(SOURCES, SOURCES)
    )


STANDALONE = """
import json, sys, ctranslate2, transformers
outputs = []
for folder in sys.argv[2:]:
    usage = json.load(open(folder + "/ct2/usage.json"))
    texts = [usage["source_prefix"] + text for text in json.loads(sys.argv[1])]
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder + "/hf")
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder + "/hf")
    first = model.generate(**tokenizer(texts, return_tensors="pt", padding=True), max_new_tokens=40)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder + "/ct2")
    results = ctranslate2.Translator(folder + "/ct2").translate_batch(
        [tokenizer.convert_ids_to_tokens(tokenizer.encode(text)) for text in texts],
        target_prefix=[usage["target_prefix"]] * len(texts),
        suppress_sequences=usage["suppress_sequences"],
        beam_size=1,
    )
    second = [result.hypotheses[0][len(usage["target_prefix"]) :] for result in results]
    second = list(map(tokenizer.convert_tokens_to_ids, second))
    outputs.append([tokenizer.batch_decode(i, skip_special_tokens=True) for i in (first, second)])
assert "nmt_env" not in sys.modules
print(json.dumps(outputs))
"""
GERMAN = [Pair("A dog.", "Ein Hund."), Pair("A cat.", "Die Katze.")]
CZECH = [Pair("A dog.", "Tři žáci."), Pair("A cat.", "Čaj ůň.")]


def test_exports_translate_the_same_without_this_package(make, cli, corpus, tmp_path, monkeypatch):
    """Where the vocabulary can grow, this is with characters that it gained: flan's, frozen."""
    # A random model cannot learn even two pairs with the optimiser of a pretrained one.
    monkeypatch.setattr(pretraining, "optimiser_for", lambda net, rate, _: Optimiser(net, rate))
    families, expected = ["flan", "t5", "marian", "m2m100", "nllb", "mbart50", "mbart25"], []
    for family in families:
        network, folder = load_network(make(family), "en-de"), tmp_path / family
        pairs = network.learn_to_spell(CZECH if network.vocabulary.can_grow else GERMAN)
        frozen = family == "flan"
        network.model.get_input_embeddings().requires_grad_(not frozen)
        network.output_layer()[0].requires_grad_(not frozen)
        config = irl.PretrainConfig(epochs=200 if frozen else 80, learning_rate=2e-2, dropout=0)
        irl.pretrain(network, type(corpus)("few", ("en", "de"), pairs, pairs, pairs), config)
        save_network(network, folder / "policy")
        (folder / "hf").mkdir()
        cli("export", folder, "--out", folder / "hf")
        cli("export", folder / "policy", "--out", folder / "ct2", "--format", "ctranslate2")
        sources, targets = map(list, zip(*pairs, strict=True))
        assert translate(folder, sources, beam=1) == targets, family
        expected.append([targets, targets])
    arguments = [json.dumps(sources), *(tmp_path / family for family in families)]
    output = subprocess.check_output([sys.executable, "-c", STANDALONE, *arguments])
    assert json.loads(output) == expected


@pytest.mark.parametrize("family", ["flan", "nllb", "mbart50", "mbart25"])
def test_gaining_characters_keeps_the_rest_and_repeats(make, family, tmp_path):
    folder = make(family)
    network, twin, before = (load_network(folder, "en-de") for _ in range(3))
    assert network.learn_to_spell(CZECH) == twin.learn_to_spell(CZECH) == CZECH
    save_network(network, tmp_path)
    loaded, old = load_network(tmp_path), before.vocabulary
    loaded.learn_to_spell(CZECH)
    assert loaded.vocabulary.fingerprint == twin.vocabulary.fingerprint != old.fingerprint
    torch.testing.assert_close(loaded.state_dict(), twin.state_dict(), rtol=0, atol=0)
    assert loaded.vocabulary.encode(["Hund"], source=True) == old.encode(["Hund"], source=True)
    assert torch.equal(*(n.output_layer()[0][: old.next_id] for n in (loaded, before)))
    assert loaded.vocabulary.decode(loaded.vocabulary.encode(["žřž ař"])) == ["žřž ař"]


@pytest.mark.parametrize("family", ["t5", "marian"])
def test_a_stray_target_is_skipped(make, family, caplog):
    network = load_network(make(family), "en-de")
    vocabulary = network.vocabulary
    assert network.learn_to_spell([Pair("A dog.", "🚀"), *GERMAN * 50]) == GERMAN * 50
    assert network.vocabulary is vocabulary and "1 of 101" in caplog.text


def test_a_corpus_that_a_fixed_vocabulary_cannot_spell_is_refused(make):
    with pytest.raises(InputError, match="cannot spell 20 of 40 targets .*ř"):
        load_network(make("marian"), "en-de").learn_to_spell((CZECH + GERMAN) * 10)


@pytest.mark.parametrize("family", ["t5", "marian"])
def test_what_the_vocabulary_lacks_comes_through(make, family):
    (output,) = translate(make(family), ["A dog in Łódź has x² {n}."], beam=1, pair="en-de")
    assert all(output.count(span) == 1 for span in ("Łódź", "x²", "{n}"))


def test_a_folder_keeps_the_prefix_that_it_was_trained_with(make, tmp_path):
    save_network(load_network(make("t5"), "en-pl"), tmp_path)
    assert load_network(tmp_path).vocabulary.prefix == "translate English to Polish: "
    config = json.loads((tmp_path / "config.json").read_text())
    del config["network"]["prefix"]
    (tmp_path / "config.json").write_text(json.dumps({**config, "format": 2}))
    save_network(load_network(tmp_path), tmp_path)
    assert load_network(tmp_path).vocabulary.prefix == "translate English to pl: "


@pytest.mark.parametrize(
    ("family", "tags"), [("marian", [">>cmn_Hans<<", ">>ara<<"]), ("t5", ["<2zh>", "<2ar>"])]
)
def test_a_model_with_several_targets_gets_its_tag(make, family, tags):
    folder = make(family, tags)
    vocabulary = load_network(folder, "en-zh").vocabulary
    assert tags[0] in vocabulary.pieces(vocabulary.encode(["A dog."], source=True)[0])[:2]
    with pytest.raises(InputError, match="no language 'yy'"):
        load_network(folder, "xx-yy")


class Planted:
    def __reduce__(self):
        return os.mkdir, ("planted",)


def test_pickled_weights_load_but_run_no_code(make, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = make("t5")
    weights = {k: v.clone() for k, v in load_network(folder, "en-de").model.state_dict().items()}
    torch.save(weights, folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    torch.testing.assert_close(dict(load_network(folder, "en-de").model.state_dict()), weights)
    torch.save({**weights, "more": Planted()}, folder / "pytorch_model.bin")
    with pytest.raises(InputError, match="cannot load"):
        load_network(folder, "en-de")
    assert not (tmp_path / "planted").exists()
