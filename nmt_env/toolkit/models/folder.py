"""Model folders: safetensors weights, a JSON config and the tokenizer. They hold no pickles."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.models.builtin import WEIGHTS, BuiltinNetwork, NetworkConfig
from nmt_env.toolkit.models.hardware import default_device
from nmt_env.toolkit.models.network import Network
from nmt_env.toolkit.models.process import is_out_of_memory
from nmt_env.toolkit.text.corpus import format_pair, parse_pair
from nmt_env.toolkit.text.vocabulary import SubwordVocabulary

FORMAT = 3
CONFIG = "config.json"
HUGGING_FACE = "huggingface"  # an architecture, and the sub-folder that holds its files
UNRECORDED = "?"  # the source prefix of a Hugging Face folder from before format 3
# RuntimeError covers the RecursionError of deeply nested JSON.
_DAMAGE = (
    *(OSError, ValueError, LookupError, TypeError, AttributeError),
    *(ArithmeticError, RuntimeError, SafetensorError),
)


def write_json(path: Path, content: Any) -> None:
    write_atomically(path, (json.dumps(content, indent=2, ensure_ascii=False) + "\n").encode())


def write_atomically(path: Path, data: bytes) -> None:
    with replacing(path) as file:
        file.write(data)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A kill or a full disk leaves the old file, never half of the new one."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def reading(folder: Path) -> Iterator[None]:
    """Report any failure to read a stored folder as damage to it."""
    try:
        yield
    except InputError:
        raise
    except _DAMAGE as error:
        if is_out_of_memory(error):
            raise
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"{folder} is damaged: {type(error).__name__}: {cause}") from None


def read_config(name: str | Path) -> dict[str, Any] | None:
    """The config of one of this package's folders. None for a Hugging Face name or folder."""
    folder = Path(name)
    if not folder.exists():
        return None
    if not (folder / CONFIG).is_file():
        inside = ", ".join(str(path.parent) for path in sorted(folder.glob(f"*/{CONFIG}"))[:8])
        raise InputError(
            f"{folder} is not a finished model or reward folder: it has no {CONFIG}"
            + (f". Name one of {inside}" if inside else "")
        )
    with reading(folder):
        config = json.loads((folder / CONFIG).read_bytes())
        if "model_type" in config:
            return None
        if config["format"] > FORMAT:
            raise InputError(
                f"{folder} has the newer format {config['format']}; "
                f"this release reads up to {FORMAT}. Upgrade nmt-irl"
            )
    return config


def within_run(name: str | Path, part: str) -> str | Path:
    """A run's folder stands for its `part`: `policy` or `reward`. Other names stay as they are."""
    folder = Path(name)
    is_run = not (folder / CONFIG).exists() and (folder / part / CONFIG).is_file()
    return folder / part if is_run else name


def require_finite(module: torch.nn.Module, problem: str) -> None:
    """Refuse weights with NaN or infinity in them. `problem` opens the message."""
    for name, weight in module.named_parameters():
        if not weight.detach().sum().isfinite():
            raise InputError(f"{problem}: the weights in {name} are not finite")


def fingerprint(name: str | Path) -> str:
    """Identifies a model by its files wherever they are, or a Hugging Face model by its name."""
    folder = Path(name)
    if not folder.is_dir():
        return str(name)
    files = sorted([*folder.rglob(CONFIG), *folder.rglob("*.safetensors")])
    if not any(path.suffix == ".safetensors" for path in files):
        files += sorted(folder.glob("pytorch_model*.bin"))
    return hashlib.sha256("".join(map(_checksum, files)).encode()).hexdigest()


def save_network(network: Network, folder: str | Path, **extra: Any) -> None:
    """Write a model folder. The config goes last: it marks the folder as whole."""
    require_finite(network, f"nothing was saved in {folder}")
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    network.vocabulary.save(folder)
    settings = network.save_weights(folder)
    files = [*folder.glob("*.safetensors"), *folder.glob("*.model")]
    files += folder.glob(f"{HUGGING_FACE}/*")
    config = {
        "format": FORMAT,
        "pair": format_pair(network.languages),
        "network": settings,
        "length_penalty": network.length_penalty,
        "most_sentences": network.most_sentences,
        **extra,
        "sha256": {path.relative_to(folder).as_posix(): _checksum(path) for path in sorted(files)},
    }
    write_json(folder / CONFIG, config)


def load_network(name: str | Path, pair: str | None = None) -> Network:
    """The network of a model folder, a reward folder, or a Hugging Face name or folder."""
    config = read_config(name)
    with torch.random.fork_rng(devices=[]):  # Building layers draws from the user's generator.
        if config is None:
            network = _load_hugging_face(str(name), pair)
        else:
            network = _load_folder(Path(name), config, pair)
    require_finite(network, f"cannot use {name}")
    return network.to(default_device())


def _load_folder(folder: Path, config: dict[str, Any], pair: str | None) -> Network:
    with reading(folder):
        languages = parse_pair(config["pair"])
        if pair is not None and parse_pair(pair) != languages:
            raise InputError(f"{folder} translates {config['pair']}, not {pair}")
        for file, checksum in config["sha256"].items():
            if _checksum(folder / file) != checksum:
                raise InputError(f"{folder} is damaged: {file} does not match its checksum")
        if config["network"]["architecture"] == HUGGING_FACE:
            prefix = config["network"].get("prefix", UNRECORDED)
            network = _load_hugging_face(str(folder / HUGGING_FACE), config["pair"], prefix)
        else:
            vocabulary = SubwordVocabulary.load(folder)
            network = BuiltinNetwork(NetworkConfig(**config["network"]), vocabulary, languages)
            network.load_state_dict(load_file(folder / WEIGHTS))
        network.length_penalty = float(config["length_penalty"])
        network.most_sentences = int(config.get("most_sentences", 1))
    return network


def _load_hugging_face(name: str, pair: str | None, prefix: str | None = None) -> Network:
    path = Path(name)
    local = name.startswith(".") or len(path.parts) > 2 or ("/" in name and path.parent.is_dir())
    if local and not path.exists():  # It is no hub name, so do not ask the hub.
        raise InputError(f"there is no folder {name}")
    try:
        from nmt_env.toolkit.models.hf_loading import load_pretrained
    except ModuleNotFoundError as error:
        raise InputError(
            f"{name} is not a folder written by nmt-irl, and Hugging Face models need "
            f"{error.name}: install the `hf` extra"
        ) from None
    return load_pretrained(name, pair, prefix)


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
