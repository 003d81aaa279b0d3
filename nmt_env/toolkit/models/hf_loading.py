"""Load a Hugging Face translator by name or folder, running none of its code."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import transformers

from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.fast.hf_decoders import fastest
from nmt_env.toolkit.models.hf_vocabulary import HuggingFaceVocabulary
from nmt_env.toolkit.models.huggingface import HuggingFaceNetwork
from nmt_env.toolkit.models.process import is_out_of_memory
from nmt_env.toolkit.text.corpus import parse_pair

FAMILIES = ("t5", "marian", "m2m_100", "mbart")

# Transformers expects every T5 to have a tied output layer, and warns that flan-t5 has none.
logging.getLogger("transformers.modeling_utils").addFilter(
    lambda record: "so we will NOT tie them" not in record.getMessage()
)


def load_pretrained(name: str, pair: str | None, prefix: str | None = None) -> HuggingFaceNetwork:
    """An OPUS-MT name gives its own pair.

    Args:
        prefix: what a stored folder's sources were trained with. By default the pair decides.
    """
    if pair is None and (named := re.search(r"opus-mt-([a-z]+-[a-z]+)$", name)):
        pair = named[1]
    transformers.logging.disable_progress_bar()
    safe: dict[str, Any] = {"trust_remote_code": False}
    try:
        config = transformers.AutoConfig.from_pretrained(name, **safe)
        if config.model_type not in FAMILIES:
            raise InputError(
                f"{name} is a {config.model_type} model, not one of {', '.join(FAMILIES)}"
            )
        if pair is None:
            raise InputError(f"a language pair, such as en-de, is needed to use {name}")
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, **safe)
        vocabulary = HuggingFaceVocabulary(tokenizer, config, parse_pair(pair), prefix)
        with _without_conversion():  # Safetensors if there are any, else a pickle's tensors alone.
            model = transformers.AutoModelForSeq2SeqLM.from_pretrained(
                name, dtype=torch.float32, weights_only=True, use_kernels=False, **safe
            )
    except InputError:
        raise
    except Exception as error:  # The hub, the tokenizers and safetensors each have their own.
        if is_out_of_memory(error):
            raise
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"cannot load {name} as a folder or a Hugging Face model: {cause}"
        ) from None
    if config.model_type == "marian":
        _fix_marians_constants(model)
    return fastest(HuggingFaceNetwork(model, vocabulary))


@contextmanager
def _without_conversion() -> Iterator[None]:
    """Transformers would ask the hub to convert pickled weights, and download them twice."""
    variable = "DISABLE_SAFETENSORS_CONVERSION"
    was_unset = variable not in os.environ
    os.environ.setdefault(variable, "1")
    try:
        yield
    finally:
        if was_unset:
            del os.environ[variable]


def _fix_marians_constants(model: Any) -> None:
    """Marian never saves its positions, so they must not train.

    Nor must PAD's embedding, which it starts from and which CTranslate2 takes to be zero.
    """
    for table in (model.get_encoder().embed_positions, model.get_decoder().embed_positions):
        weight = table.weight.data
        del table.weight
        table.register_buffer("weight", weight)
    start = [model.config.pad_token_id]
    model.lm_head.weight.register_hook(
        lambda grad: grad.index_fill(0, torch.tensor(start, device=grad.device), 0)
    )
