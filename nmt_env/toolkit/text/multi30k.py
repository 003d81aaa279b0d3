"""Download Multi30k (Elliott et al. 2016, 2017), for non-commercial research and education."""

import gzip
import hashlib
import logging
import os
import urllib.request
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError

from filelock import FileLock
from tenacity import retry, retry_if_exception, stop_after_attempt, wait_exponential

from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.text.lines import clean

logger = logging.getLogger(__name__)

COMMIT = "a3d2e0d26b56f3846f66a952536ffed4e401d05a"
HOME = f"https://raw.githubusercontent.com/multi30k/dataset/{COMMIT}/data"
LANGUAGES = ("en", "de", "fr", "cs")
SPLITS = {
    "train": "train",
    "dev": "val",
    "test": "test_2016_flickr",
    "test2017": "test_2017_flickr",
}
_CHECKSUMS = """
d79cfa999dd4c51d2cb42499b6796d5a882c3a8a961923c25a898c90f8bbd56f task1/train.en
726e39b2fa9eb9ffb6dc763fb35a179f80fae06ffc5d28b6ace5faa883de28a6 task1/train.de
622e75069e9f4c577425c4f277116ce66e63a2401c0a2312d90073cb12379a3c task1/train.fr
a65adb8b32e3bc664f21ecba7a6e7f6950fd1f405e135f7c312faabdb6255077 task1/train.cs
14f7d25ddd868909a9213e361768460edcacdd6ab9d1e77b92560dc10c10dc28 task1/val.en
f0cba2f995189cf5770f29a8a9a537a3ad3f51657ad873405082ff6863a5e75a task1/val.de
ca3106f1a72390591d25f6c45cb4cd39dec4cd3f123e099748a3ce5256c160e9 task1/val.fr
b63226e05c4bd5dd6a42897d74b86a1b9d2c31498252c572b1ea7f7996927fcc task1/val.cs
611d361c6334bc7246101d48097c13cf5c4413c5befc793cc629934359d532d9 task1/test_2016_flickr.en
9204244e408ccb38d2a55cfcd344df15005fc42a07a6e55ca6c52b6ababb8cc8 task1/test_2016_flickr.de
6d326e188d259fb1d04ac19eae3af956559b3a0b93d7635e56c90987c40c8b90 task1/test_2016_flickr.fr
200a4a74cc9560f051924abb9803be008d1908d77f747e9141aeb86dfd2797f1 task1/test_2016_flickr.cs
76a444ee25172e72695cddb13ae4a3bda59430617be88e0bb46b60504f054074 task1/test_2017_flickr.en
a2c89666db00c495cd8513b9d708d5a3acc205d7de312ef2bf5fb7ebc1540aee task1/test_2017_flickr.de
3ba671ceb2299f3304ffafefea7a833d08632fbaf0ba18546f8a2ec2391af496 task1/test_2017_flickr.fr
a0e057f07a9733199c0d755d77f6d583dc6f40a3180734b1130a216e2fdf3a3b task2/train.1.en
d79dd70a9eafb2d1fe40151621278c4ae69b3c148c5052a53d7c7a41bf3ba023 task2/train.2.en
86e16fdcc699bcb6bca0f87c3cf1051f7de5ee3674dd588cedc5200194282749 task2/train.3.en
3771b84e010ad6197806d2a1188cb07c12149e3e0d178dd5966dee5763733686 task2/train.4.en
73988689307fe836994eae59735dc840c15da9775455fa76e6ed22606a042a91 task2/train.5.en
"""
SHA256 = {name: digest for digest, name in map(str.split, _CHECKSUMS.strip().splitlines())}


def download(languages: tuple[str, str]) -> Path:
    """A corpus folder in the user's cache. Each file is fetched once, and appears whole."""
    if not set(languages) <= set(LANGUAGES):
        raise InputError(f"multi30k has the languages {', '.join(LANGUAGES)}")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = cache / "nmt-irl" / COMMIT[:12] / "-".join(languages) / "multi30k"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        for split, upstream in SPLITS.items():
            names = {code: f"task1/{upstream}.{code}" for code in languages}
            for code, name in names.items():
                path = folder / f"{split}.{code}"
                if set(names.values()) <= set(SHA256) and not path.exists():
                    _write(path, _fetch(name))
        if languages[0] == "en" and not (folder / "mono.en").exists():
            _write(folder / "mono.en", _further_captions(folder))
    return folder


def _further_captions(folder: Path) -> list[str]:
    """The training images' other English captions, less any line of a parallel split."""
    texts = [path.read_text("utf-8") for path in folder.glob("*.en")]
    parallel = {clean(line) for text in texts for line in text.split("\n")}
    captions = (clean(line) for name in SHA256 if "task2" in name for line in _fetch(name))
    return [line for line in dict.fromkeys(captions) if line not in parallel]


def _fetch(name: str) -> list[str]:
    url = f"{HOME}/{name.replace('/', '/raw/')}.gz"
    logger.info("downloading %s", url)
    try:
        data = _get(url)
    except (OSError, HTTPException) as error:
        raise InputError(f"cannot download {url}: {error}") from None
    if hashlib.sha256(data).hexdigest() != SHA256[name]:
        raise InputError(f"{url} does not match its checksum")
    return gzip.decompress(data).decode().rstrip("\n").split("\n")


def _may_pass(error: BaseException) -> bool:
    if isinstance(error, HTTPError):
        return error.code in (408, 429) or error.code >= 500
    return isinstance(error, OSError | HTTPException)


@retry(
    retry=retry_if_exception(_may_pass),
    stop=stop_after_attempt(4),
    wait=wait_exponential(),  # 1, 2 and 4 seconds
    reraise=True,
)
def _get(url: str) -> bytes:
    with urllib.request.urlopen(url, timeout=60) as response:
        return response.read()


def _write(path: Path, lines: list[str]) -> None:
    partial = path.with_name(".partial")
    partial.write_bytes("".join(f"{line}\n" for line in lines).encode())
    partial.replace(path)
