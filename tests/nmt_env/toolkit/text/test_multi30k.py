import gzip
import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.text import multi30k
from nmt_env.toolkit.text.corpus import load_corpus


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A loopback server with a file for every name that the real home has."""
    root, checksums = tmp_path / "home", {}
    for name in multi30k.SHA256:
        path = root / f"{name.replace('/', '/raw/')}.gz"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(gzip.compress(f"{name} one\n{name} two\ntask1/val.en one\n".encode()))
        checksums[name] = hashlib.sha256(path.read_bytes()).hexdigest()
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=root))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setattr(multi30k, "HOME", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setattr(multi30k, "SHA256", checksums)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield root
    server.shutdown()
    server.server_close()


def test_download_once_then_use_the_cache(home):
    corpus = load_corpus("multi30k", "en-de")
    assert corpus.dev[0] == ("task1/val.en one", "task1/val.de one")
    assert list(corpus.tests) == ["test", "test2017"]
    assert len(corpus.mono) == 10  # without the line that dev has
    home.rename(home.with_name("gone"))
    assert load_corpus("multi30k", "en-de") == corpus
    with pytest.raises(InputError, match="cannot download"):
        load_corpus("multi30k", "en-cs")


def test_a_changed_file_is_refused_and_not_cached(home, tmp_path):
    (home / "task1/raw/train.de.gz").write_bytes(gzip.compress(b"other\n"))
    with pytest.raises(InputError, match="train.de.gz does not match its checksum"):
        load_corpus("multi30k", "en-de")
    assert not list((tmp_path / "cache").rglob("train.de"))


def test_a_passing_failure_is_retried_and_a_lasting_one_is_not_for_ever(home, monkeypatch):
    serve, failures, waits = SimpleHTTPRequestHandler.do_GET, [503, 429], []

    def flaky(handler):
        handler.send_error(failures.pop()) if failures else serve(handler)

    monkeypatch.setattr(SimpleHTTPRequestHandler, "do_GET", flaky)
    monkeypatch.setattr(multi30k._get.retry, "sleep", waits.append)
    assert load_corpus("multi30k", "en-de").dev and waits == [1, 2]
    failures += [503] * 9
    with pytest.raises(InputError, match="cannot download .*503"):
        load_corpus("multi30k", "en-fr")
    assert len(failures) == 5
