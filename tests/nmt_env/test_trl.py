import runpy
import sys
from pathlib import Path

import pytest
import torch
import trl
from datasets import Dataset
from safetensors.torch import load_file
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

from nmt_env import InputError, trl_reward
from nmt_env.rewards.folder import BUILT_IN
from nmt_env.toolkit.text.corpus import sides


@pytest.fixture(scope="module")
def chat_model(tmp_path_factory, corpus):
    """A random Llama whose tokens are a few German words."""
    folder = tmp_path_factory.mktemp("llama")
    words = dict.fromkeys(["<pad>", "<end>", "?", *" ".join(sides(corpus.dev[:3])[1]).split()])
    backend = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}, "?"))
    backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    PreTrainedTokenizerFast(
        tokenizer_object=backend,
        pad_token="<pad>",
        eos_token="<end>",
        chat_template="{% for message in messages %}{{ message.content }} <end> {% endfor %}",
    ).save_pretrained(folder)
    shape = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = LlamaConfig(vocab_size=len(words), num_hidden_layers=1, eos_token_id=1, **shape)
    torch.manual_seed(0)
    LlamaForCausalLM(config).save_pretrained(folder)
    return folder


def test_plain_and_chat_completions_are_paid_their_score(reward, corpus):
    sources, targets = sides(corpus.dev[:3])
    targets[2] = ""
    function, expected = trl_reward(BUILT_IN, "english"), reward.score(sources, targets)
    chats = [[{"role": "assistant", "content": f"\n{text}\n"}] for text in targets]
    for completions in (targets, chats):
        found = function(prompts=["Translate."] * 3, completions=completions, english=sources)
        assert found == pytest.approx(expected)
    with pytest.raises(InputError, match="column named 'english'"):
        function(completions=targets, source=sources)


def test_a_metric_reads_the_references():
    columns = {"source": ["A dog."] * 2, "reference": ["Ein Hund."] * 2}
    assert trl_reward("chrf")(completions=["Ein Hund.", ""], **columns) == [100, 0]


@pytest.mark.parametrize("method", ["GRPO", "RLOO"])
def test_a_real_step_on_plain_prompts(method, chat_model, corpus, reward, tmp_path):
    source, calls = corpus.dev[0].source, []

    def recorded(sources, targets):
        calls.append((sources, reward.score(sources, targets)))
        return calls[-1][1]

    config = getattr(trl, f"{method}Config")(
        str(tmp_path),
        max_steps=1,
        per_device_train_batch_size=4,
        num_generations=4,
        max_completion_length=6,
        learning_rate=0.01,
        logging_steps=1,
        use_cpu=True,
        bf16=False,
        report_to="none",
        save_strategy="no",
    )
    dataset = Dataset.from_list([{"prompt": f"Translate: {source}", "source": source}])
    trainer = getattr(trl, f"{method}Trainer")(
        str(chat_model), trl_reward(recorded), config, dataset
    )
    before = trainer.model.lm_head.weight.detach().clone()
    trainer.train()
    ((sources, scores),) = calls
    assert sources == [source] * 4
    assert trainer.state.log_history[0]["reward"] == pytest.approx(sum(scores) / 4, rel=1e-4)
    assert not torch.equal(before, trainer.model.lm_head.weight)


def test_the_script_trains_an_adapter_on_chats(chat_model, small_folder, tmp_path, monkeypatch):
    script = Path(__file__).parents[2] / "scripts/train_trl.py"
    arguments = [chat_model, BUILT_IN, small_folder / "mono.en", tmp_path, "--steps=1"]
    monkeypatch.setattr(
        sys, "argv", ["train_trl.py", *map(str, arguments), "--max-tokens=6", "--dev-lines=2"]
    )
    runpy.run_path(str(script))
    adapter = load_file(tmp_path / "adapter_model.safetensors")
    assert any(weight.any() for name, weight in adapter.items() if "lora_B" in name)  # It was 0.
