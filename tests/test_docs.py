"""The manual's Python examples run, page by page, and its links lead somewhere."""

import re
import runpy
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
EXAMPLES = {
    name: re.findall(r"```python\n(.*?)```", path.read_text("utf-8"), re.DOTALL)
    for name, path in PAGES.items()
}


@pytest.mark.parametrize("page", [name for name in PAGES if EXAMPLES[name]])
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    for example in EXAMPLES[page]:
        exec(compile(example, page, "exec"), namespace)


@pytest.mark.parametrize("page", PAGES)
def test_links_and_named_functions_exist(page):
    text = PAGES[page].read_text("utf-8")
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (PAGES[page].parent / target).exists(), target
    for file, name in re.findall(r"`([\w/]+\.py):(\w+)`", text):
        assert re.search(rf"(def|class) {name}\b", (ROOT / file).read_text("utf-8")), name


def test_ci_calls_the_readmes_test_command():
    (command,) = re.findall(
        r"^python3 -m venv .*pytest$", PAGES["README.md"].read_text("utf-8"), re.MULTILINE
    )
    assert command in (ROOT / ".ci/run").read_text("utf-8")


def test_the_sb3_script_raises_reward_and_bleu(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["train_sb3.py"])
    first, *_, last = runpy.run_path(str(ROOT / "scripts/train_sb3.py"))["dev"].best.history
    assert last["reward"] > first["reward"] and last["bleu"] > first["bleu"]


def test_every_package_is_listed_for_the_wheel():
    listed = (ROOT / "setup.cfg").read_text("utf-8").split()
    for path in [
        path for top in ("nmt_env", "irl", "agents") for path in (ROOT / top).rglob("__init__.py")
    ]:
        assert ".".join(path.parent.relative_to(ROOT).parts) in listed
    assert sum(path.stat().st_size for path in (ROOT / "nmt_env/builtin_reward").rglob("*")) < 2e6
