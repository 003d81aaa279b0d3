"""Tiny random models of each family, checked against Transformers' own forward pass."""

import io
import json
import subprocess
import sys

import pytest
import sentencepiece
import torch
import transformers

import irl
from agents import GRPO, AgentConfig, TranslationPolicy
from nmt_env import load_network, load_reward, make_sb3_env, save_network, save_reward, translate
from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.models.network import pad
from nmt_env.toolkit.search.beam import n_best

SOURCES = ["A dog runs.", "The old woman sees two small cats in the garden."]
BART = {
    **{
        f"{side}_{key}": value
        for side in ("encoder", "decoder")
        for key, value in [("layers", 2), ("attention_heads", 2), ("ffn_dim", 32)]
    },
    **{"d_model": 16, "max_position_embeddings": 300, "scale_embedding": True, "init_std": 0.1},
}
T5 = {
    "d_model": 16,
    "d_kv": 8,
    "d_ff": 32,
    "num_layers": 2,
    "num_heads": 2,
    "decoder_start_token_id": 0,
}


def build(family, folder, texts):
    proto = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts),
        model_writer=proto,
        vocab_size=150,
        hard_vocab_limit=False,
        minloglevel=2,
    )
    model = sentencepiece.SentencePieceProcessor(model_proto=proto.getvalue())
    pieces = [(model.id_to_piece(i), model.get_score(i)) for i in range(3, model.get_piece_size())]
    spm, table = folder / "pieces.spm", folder / "table.json"
    spm.write_bytes(proto.getvalue())
    fairseq = [(name, 0.0) for name in ("<s>", "<pad>", "</s>", "<unk>")] + pieces
    if family in ("t5", "flan"):
        tokenizer = transformers.T5Tokenizer(
            vocab=[("<pad>", 0.0), ("</s>", 0.0), ("<unk>", 0.0), *pieces], extra_ids=0
        )
        gated = (
            {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}
            if family == "flan"
            else {}
        )
        return tokenizer, transformers.T5Config(vocab_size=len(tokenizer) + 3, **T5, **gated)
    if family == "marian":
        table.write_text(
            json.dumps(
                {name: i for i, name in enumerate(["</s>", "<unk>", *dict(pieces), "<pad>"])}
            )
        )
        tokenizer = transformers.MarianTokenizer(str(spm), str(spm), str(table))
        ids = {
            "pad_token_id": len(tokenizer) - 1,
            "decoder_start_token_id": len(tokenizer) - 1,
            "eos_token_id": 0,
        }
        return tokenizer, transformers.MarianConfig(vocab_size=len(tokenizer), **ids, **BART)
    if family == "m2m100":
        table.write_text(json.dumps({name: i for i, (name, _) in enumerate(fairseq)}))
        tokenizer = transformers.M2M100Tokenizer(str(table), str(spm))
    elif family == "nllb":
        table = {
            name: i
            for i, (name, _) in enumerate([*fairseq, ("▁", 0)])
            if name != "▁" or i < len(fairseq)
        }
        tokenizer = transformers.NllbTokenizer(vocab=table, merges=[])
    else:
        kind = transformers.MBart50Tokenizer if family == "mbart50" else transformers.MBartTokenizer
        tokenizer = kind(vocab=fairseq)
    kind = transformers.MBartConfig if "mbart" in family else transformers.M2M100Config
    return tokenizer, kind(vocab_size=len(tokenizer) + 120, **BART)


@pytest.fixture(scope="module")
def make(tmp_path_factory, corpus):
    def make(family):
        folder = tmp_path_factory.mktemp(family)
        tokenizer, config = build(
            family, folder, [text for pair in corpus.train[:200] for text in pair]
        )
        torch.manual_seed(0)
        model = transformers.AutoModelForSeq2SeqLM.from_config(config)
        if family == "flan":
            model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.lm_head.weight))
        if hasattr(model, "final_logits_bias"):
            model.final_logits_bias.normal_()
        model.save_pretrained(folder / "model")
        tokenizer.save_pretrained(folder / "model")
        return folder / "model"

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
def test_cached_search_scores_equal_transformers(make, family, prompt, tmp_path):
    folder = make(family)
    save_network(load_network(folder, "en-de"), tmp_path)
    network, original = (
        load_network(tmp_path),
        transformers.AutoModelForSeq2SeqLM.from_pretrained(folder),
    )
    vocabulary = network.vocabulary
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
    env = make_sb3_env(1, data=small_corpus, vocabulary=folder, max_length=100)
    agent = GRPO(TranslationPolicy, env, AgentConfig(batch_size=2), seed=0).learn(1)
    changed = map(torch.equal, agent.policy.network.parameters(), agent.anchor.parameters())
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
folder, texts = sys.argv[1], json.loads(sys.argv[2])
tokenizer = transformers.AutoTokenizer.from_pretrained(folder + "/hf")
model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder + "/hf")
first = model.generate(**tokenizer(texts, return_tensors="pt", padding=True), max_new_tokens=30)
pieces = [tokenizer.convert_ids_to_tokens(tokenizer.encode(text)) for text in texts]
second = ctranslate2.Translator(folder + "/ct2").translate_batch(pieces, beam_size=1)
second = [tokenizer.convert_tokens_to_ids(result.hypotheses[0]) for result in second]
assert "nmt_env" not in sys.modules
outputs = [tokenizer.batch_decode(ids, skip_special_tokens=True) for ids in (first, second)]
print(json.dumps(outputs))
"""


@pytest.mark.parametrize("family", ["t5", "marian"])
def test_exports_translate_the_same_without_this_package(make, family, cli, corpus, tmp_path):
    network, pairs = (
        load_network(make(family), "en-de"),
        [p for p in corpus.train if len(p.source) < 16][:4],
    )
    config = irl.PretrainConfig(epochs=150, learning_rate=1e-2)
    irl.pretrain(network, type(corpus)("few", ("en", "de"), pairs, pairs, pairs), config)
    save_network(network, tmp_path / "policy")
    cli("export", tmp_path / "policy", "--out", tmp_path / "hf")
    cli("export", tmp_path / "policy", "--out", tmp_path / "ct2", "--format", "ctranslate2")
    sources = [source for source, _ in pairs]
    texts = json.dumps([network.vocabulary.prefix + source for source in sources])
    output = subprocess.check_output([sys.executable, "-c", STANDALONE, tmp_path, texts])
    expected = translate(network, sources, beam=1)
    assert all(expected) and json.loads(output) == [expected, expected]


def test_pickled_weights_are_never_loaded(make):
    folder = make("t5")
    torch.save(load_network(folder, "en-de").model.state_dict(), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    with pytest.raises(InputError, match="safetensors"):
        load_network(folder, "en-de")
