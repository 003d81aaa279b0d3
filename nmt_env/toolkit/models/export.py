"""Write a Hugging Face network in forms that need nothing from this package."""

import tempfile
from pathlib import Path

from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.models.huggingface import HuggingFaceNetwork


def export_transformers(network: HuggingFaceNetwork, folder: Path) -> None:
    """The generation config carries the start tokens and the banned ones."""
    vocabulary, generation = network.vocabulary, network.model.generation_config
    generation.decoder_start_token_id = vocabulary.prompt[0]
    if len(vocabulary.prompt) > 1:
        generation.forced_bos_token_id = vocabulary.prompt[1]
    generation.suppress_tokens = [t for t in vocabulary.banned if t not in vocabulary.prompt[1:]]
    generation.max_length = vocabulary.max_tokens
    network.model.save_pretrained(folder)
    vocabulary.tokenizer.save_pretrained(folder)


def export_ctranslate2(network: HuggingFaceNetwork, folder: Path) -> None:
    try:
        from ctranslate2.converters import TransformersConverter
    except ModuleNotFoundError:
        raise InputError("this export needs the `ctranslate2` extra") from None
    with tempfile.TemporaryDirectory() as temporary:
        export_transformers(network, Path(temporary))
        TransformersConverter(temporary).convert(str(folder), force=True)
    network.vocabulary.tokenizer.save_pretrained(folder)
