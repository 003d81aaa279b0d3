import json

import pytest
import torch
import torch.nn.functional as F
from transformers import AutoModel, AutoTokenizer, T5Config

from nmt_env import InputError
from nmt_env.toolkit.models.encoder import Encoder
from tests.tiny_encoder import POSITIONS, save_tiny_encoder

TEXTS = ["A dog runs.", "dog", "", "Zwei Hunde laufen, 12 warten."]


@pytest.fixture
def folder(tmp_path):
    return save_tiny_encoder(tmp_path / "encoder", ["dog", "runs"])


def encode(encoder, texts):
    return encoder.encode(encoder.tokens(texts))


@pytest.mark.parametrize("pooling", ["mean", "first", "dense"])
def test_a_padded_batch_equals_transformers_on_each_text_alone(folder, pooling):
    settings = {"1_Pooling": {"pooling_mode_cls_token": pooling != "mean"}}
    settings |= {"2_Dense": {"in_features": 32}} if pooling == "dense" else {}
    for name, content in settings.items():
        (folder / name).mkdir()
        (folder / name / "config.json").write_text(json.dumps(content))
    tokenizer, model = AutoTokenizer.from_pretrained(folder), AutoModel.from_pretrained(folder)
    for text, found in zip(TEXTS, encode(Encoder(str(folder)), TEXTS), strict=True):
        output = model(**tokenizer(text, return_tensors="pt"), output_hidden_states=True)
        _, early, middle, top = (layer[0] for layer in output.hidden_states)
        sentence = {"mean": top.mean(0), "first": top[0], "dense": output.pooler_output[0]}[pooling]
        torch.testing.assert_close(found.sentence, F.normalize(sentence, dim=0))
        torch.testing.assert_close(found.early, early[1:-1].mean(0).nan_to_num())
        torch.testing.assert_close(
            found.states, F.normalize(torch.stack([middle, top], 1)[1:-1], dim=-1)
        )


def test_a_text_over_the_limit_is_read_to_its_end(folder):
    encoder, start = Encoder(str(folder)), "dog " * 5 * POSITIONS
    first, short, second = encode(encoder, [start + "dog", "dog", start + "runs"])
    assert [len(own.states) for own in (first, short, second)] == [201, 1, 201]
    torch.testing.assert_close(first.states[:100], second.states[:100])
    assert not torch.allclose(first.sentence, second.sentence)


def test_words_hold_all_the_tokens(folder):
    encoder, text = Encoder(str(folder)), f"Hunde, dog's 12 [SEP] 猫が寝る {'x' * 150}"
    words = encoder.words(text)
    expected = ["Hunde", ",", "dog", "'", "s", "12", "[", "SEP", "]", "猫", "が", "寝", "る"]
    assert [word.text for word in words] == [*expected, "x" * 150]
    assert [token for word in words for token in word.tokens] == encoder.tokens([text])[0]
    assert len(words[-1].tokens) == 150


def test_loading_leaves_the_random_generator_alone(folder):
    before = torch.get_rng_state()
    Encoder(str(folder))
    assert torch.equal(before, torch.get_rng_state())


def test_what_is_no_encoder_is_refused(folder, tmp_path):
    T5Config().save_pretrained(tmp_path / "t5")
    (folder / "model.safetensors").write_bytes(b"half a file")
    for name, message in [
        (tmp_path / "t5", "is a t5 model"),
        (tmp_path / "absent", "there is no folder"),
        (folder, "cannot load the encoder"),
        ("nobody/nothing", "cannot load the encoder"),
    ]:
        with pytest.raises(InputError, match=message):
            Encoder(str(name))
