"""Write a Hugging Face network in forms that need nothing from this package."""

import json
import tempfile
from pathlib import Path

from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.models.folder import write_json
from nmt_env.toolkit.models.huggingface import HuggingFaceNetwork

USAGE = "usage.json"  # what the caller must supply, because the format has no place for it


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
    write_json(folder / USAGE, {"source_prefix": vocabulary.prefix})


def export_ctranslate2(network: HuggingFaceNetwork, folder: Path) -> None:
    try:
        from ctranslate2.converters import TransformersConverter
    except ModuleNotFoundError:
        raise InputError("this export needs the `ctranslate2` extra") from None
    if network.model.config.model_type == "mbart":  # The converter asks; newer configs do not say.
        network.model.config.normalize_before = True
    with tempfile.TemporaryDirectory() as temporary:
        export_transformers(network, Path(temporary))
        try:
            TransformersConverter(temporary).convert(str(folder), force=True)
        except (ValueError, NotImplementedError) as error:
            raise InputError(f"CTranslate2 cannot convert this model: {error}") from None
    vocabulary = network.vocabulary
    vocabulary.tokenizer.save_pretrained(folder)
    # CTranslate2 bans nothing by itself, and supplies only the first token of the prompt.
    config = json.loads((folder / "config.json").read_bytes())
    for key in ("decoder_start_token", "bos_token"):  # Unset for mBART, which then fails to load.
        config[key] = config[key] or vocabulary.pieces(vocabulary.prompt)[0]
    write_json(folder / "config.json", config)
    prefix, names = vocabulary.prompt[1:], _token_names(folder)
    banned = [token for token in vocabulary.banned if token < len(names) and token not in prefix]
    usage = {
        "source_prefix": vocabulary.prefix,
        "target_prefix": vocabulary.pieces(prefix),
        "suppress_sequences": [[names[token]] for token in banned],
    }
    write_json(folder / USAGE, usage)


def _token_names(folder: Path) -> list[str]:
    """Bans go by name, so rename T5's spare rows, which the converter names like real tokens."""
    path = max(folder.glob("*_vocabulary.json"))  # the shared one, or the target's
    names: dict[str, None] = {}
    for token, name in enumerate(json.loads(path.read_bytes())):
        names[f"<spare_{token}>" if name in names else name] = None
    write_json(path, list(names))
    return list(names)
