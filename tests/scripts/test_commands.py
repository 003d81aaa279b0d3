import gzip
import json
import os
import shutil
import subprocess
import sys
import unicodedata

import pytest
import torch
from nmt_cli import streams
from nmt_cli.main import COMMANDS, main

from nmt_env.rewards.folder import BUILT_IN
from nmt_env.toolkit.text.corpus import sides

CLEAN = b"A dog runs.\nA cat sleeps.\nA bird sings.\n"
GERMAN = "Ein Hund rennt.\nEine Katze schläft.\nEin Vogel singt.\n"


@pytest.fixture
def write(tmp_path):
    def write(name, lines):
        (tmp_path / name).write_text("".join(f"{line}\n" for line in lines), "utf-8")
        return tmp_path / name

    return write


def test_help_needs_no_torch():
    code = "import sys; import nmt_cli.main as m; m.build_parser(); print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help(command, cli, capsys):
    with pytest.raises(SystemExit, match="0"):
        cli(command, "--help")
    assert f"usage: nmt-irl {command}" in capsys.readouterr().out


@pytest.mark.parametrize(
    "text",
    [CLEAN, "\ufeffA dog runs.\r\nA cat\rsleeps.\r\n\ufeffA\u2028bird\x85sings.".encode()],
)
def test_translate(cli, text):
    assert cli("translate", BUILT_IN, stdin=text) == GERMAN


@pytest.mark.parametrize("options", [[], ["--beam", 1], ["--rerank", BUILT_IN]])
def test_n_lines_in_n_lines_out(cli, weak_model, options):
    text = "A dog runs.\n\n   \n\u200b\n猫 🚀 x²\n<script> </s> <pad>\n"
    output = cli("translate", weak_model, *options, stdin=text.encode())
    assert [bool(line) for line in output.split("\n")[:4]] == [True, False, False, False]
    assert output.count("\n") == 6 and "<0x" not in output and "⁇" not in output


def test_reranked_n_best_lists_carry_the_rewards_scores(cli, weak_model, reward):
    output = cli("translate", weak_model, "--rerank", BUILT_IN, "--n-best", 3, stdin=CLEAN)
    numbers, scores, texts = zip(*(line.split("\t") for line in output.splitlines()), strict=True)
    assert numbers == tuple("111222333")
    expected = reward.score([CLEAN.decode().splitlines()[int(n) - 1] for n in numbers], texts)
    assert list(map(float, scores)) == pytest.approx(expected, abs=1e-3)
    assert expected[:3] == sorted(expected[:3], reverse=True)


def test_score_drops_no_line_and_ignores_unicode_form(cli, write, reward, monkeypatch):
    monkeypatch.setattr(streams, "CHUNK", 2)
    targets = ["Eine Katze schläft.", unicodedata.normalize("NFD", "Eine\xa0Katze  schläft. "), ""]
    files = ["--source", write("s", ["A cat sleeps."] * 3), "--target", write("t", targets)]
    first, second, empty = map(float, cli("score", BUILT_IN, *files).split())
    assert (
        first == second == pytest.approx(reward.score(["A cat sleeps."], targets[:1])[0], abs=1e-3)
    )
    row = json.loads(cli("score", BUILT_IN, *files, "--tokens").splitlines()[2])
    assert row["tokens"] == ["</s>"] and row["rewards"] == pytest.approx([empty], abs=1e-3)


def test_filter_drops_the_bad_pairs(cli, write):
    sources = [
        "A dog runs.",
        "A cat sleeps.",
        "The old man sees the ball.",
        "A bird sings.",
        "A dog.",
    ]
    targets = ["Ein Hund rennt.", "A cat sleeps.", "Der alte", "Die Frau sieht das Buch.", ""]
    files = ["--source", write("s", sources), "--target", write("t", targets)]
    assert cli("filter", BUILT_IN, *files) == "A dog runs.\tEin Hund rennt.\n"
    assert len(cli("filter", BUILT_IN, *files, "--keep", 0.6).splitlines()) == 3
    assert len(cli("filter", BUILT_IN, *files, "--scores").splitlines()) == 5


BAD_LINES = [b"schl\xe4ft", b"dog " * 5000, b"x" * 600_000]


@pytest.mark.parametrize("bad", BAD_LINES, ids=["cp1252", "tokens", "bytes"])
@pytest.mark.parametrize(
    ("command", "in_its_place"),
    [
        (["translate"], [""]),
        (["translate", "--n-best", 1], []),
        (["score"], ["nan"]),
        (["score", "--tokens"], ['{"score": null, "tokens": [], "rewards": []}']),
        (["filter", "--scores"], ["0"]),
        (["filter", "--keep", 1], []),
    ],
)
def test_a_bad_line_costs_no_other_its_result(cli, capsys, write, command, in_its_place, bad):
    arguments = [*command, BUILT_IN]
    if command[0] != "translate":
        arguments += ["--source", "-", "--target", write("t", GERMAN.splitlines())]
    with pytest.raises(SystemExit, match="1"):
        cli(*arguments, stdin=CLEAN.replace(b"A cat sleeps.", bad))
    output, errors = capsys.readouterr()
    first, *middle, last = output.splitlines()
    assert middle == in_its_place and first != last and not {first, last} & {"", "0", "nan"}
    assert errors.count("error") == 1 and "line 2" in errors


def test_an_open_pipe_is_answered_at_once(monkeypatch, capsys):
    class Pipe:
        """Gives its second line, in two parts, only once the first has been answered."""

        buffer, parts = property(lambda self: self), [b"A dog runs.\nA cat", b" sleeps.\n", b""]
        answers = []

        def seekable(self):
            return False

        def read1(self, size):
            self.answers.append(capsys.readouterr().out)
            return self.parts.pop(0)

    monkeypatch.setattr(sys, "stdin", Pipe())
    main(["translate", str(BUILT_IN)])
    assert Pipe.answers == ["", "Ein Hund rennt.\n", "Eine Katze schläft.\n"]


def test_filter_prints_each_side_as_it_was_given(cli, write, tmp_path):
    sources = ["A\xa0dog\u202fruns. ", 'A "cat"\tsleeps.']
    targets = ["Ein Hu\xadnd\u200b  rennt.", "Eine Katze schla\u0308ft."]
    (tmp_path / "t.gz").write_bytes(gzip.compress("\r\n".join(targets).encode()))
    files = ["--source", write("s", sources), "--target", tmp_path / "t.gz"]
    assert sorted(cli("filter", BUILT_IN, *files, "--keep", 1).splitlines()) == [
        f'"A ""cat""\tsleeps."\t{targets[1]}',
        f"{sources[0]}\t{targets[0]}",
    ]


def test_every_sentence_of_a_line_is_translated(cli):
    line = CLEAN.replace(b"\n", b" ")
    assert cli("translate", BUILT_IN, stdin=line).split() == GERMAN.split()
    assert cli("translate", BUILT_IN, "--no-split", stdin=line).split() != GERMAN.split()


def test_a_runs_folder_stands_for_its_policy_and_its_reward(cli, write, tmp_path):
    for part in ("policy", "reward"):
        shutil.copytree(BUILT_IN, tmp_path / part)
    assert cli("translate", tmp_path, "--rerank", tmp_path, stdin=CLEAN) == GERMAN
    files = ["--source", write("s", ["A dog."]), "--target", write("t", ["Ein Hund."])]
    assert cli("score", tmp_path, *files) == cli("score", BUILT_IN, *files)


def test_version(cli, capsys):
    with pytest.raises(SystemExit, match="0"):
        cli("--version")
    assert capsys.readouterr().out.startswith("nmt-irl 0.")


def test_the_device_is_checked_and_left_for_workers(cli, refused, monkeypatch):
    monkeypatch.setenv("NMT_IRL_DEVICE", "")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert "no cuda device" in refused("translate", BUILT_IN, "--device", "cuda")
    assert cli("translate", BUILT_IN, "--device", "cpu", stdin=CLEAN) == GERMAN
    assert os.environ["NMT_IRL_DEVICE"] == "cpu"


def test_limits_of_the_machine_get_one_line(refused, monkeypatch, capsys):
    assert "from 0 to 10" in refused("translate", BUILT_IN, "--length-penalty", 500)
    assert "line 1: UTF-8" in refused("translate", BUILT_IN, stdin="a\nb\n".encode("utf-16"))
    assert "CR alone" in refused("translate", BUILT_IN, stdin=b"a\rb\r")
    monkeypatch.setattr(sys, "stdin", None)
    with pytest.raises(SystemExit, match="1"):
        main(["translate", str(BUILT_IN)])
    assert capsys.readouterr().err == "nmt-irl: error: standard input is closed\n"
    huge = lambda *_, **__: torch.empty(1 << 60, dtype=torch.uint8)  # noqa: E731
    monkeypatch.setattr("nmt_env.toolkit.search.beam.beam_search", huge)
    assert "out of memory" in refused("translate", BUILT_IN, stdin=CLEAN)


def test_evaluate_and_probe(cli, write, corpus):
    source, target = map(write, "st", sides(corpus.dev[:20]), strict=True)
    result = json.loads(cli("evaluate", "--reference", target, target, target, source, "--json"))
    first, same, worse = result["systems"].values()
    assert first["bleu"] == pytest.approx(100) and same["bleu_p"] == 1 and worse["bleu_p"] < 0.01
    assert "tok:13a" in cli("evaluate", "--reference", target, source)
    assert (
        json.loads(cli("probe", BUILT_IN, "--source", source, "--target", target, "--json"))[
            "empty"
        ]
        == 1
    )


def test_bad_input_gets_one_line_before_any_work(refused, write, tmp_path):
    three, two, out = write("train.en", "abc"), write("train.de", "ab"), tmp_path / "out"
    counts = f"{three} has 3 lines but {two} has 2"
    assert counts in refused("run", "--out", out, "--data", tmp_path, "--pair", "en-de")
    assert counts in refused("score", "no/such/model", "--source", three, "--target", two)
    assert counts in refused("evaluate", "--reference", three, two)
    assert "standard input has 1 lines" in refused(
        "score", BUILT_IN, "--source", "-", "--target", two, stdin=b"a"
    )
    assert "line 2: UTF-8" in refused("translate", BUILT_IN, stdin=b"a\nschl\xe4ft\n")
    assert "line 2 has" in refused("translate", BUILT_IN, stdin=b"a\n" + b"dog " * 5000)
    assert "between 1 and 1000" in refused("translate", BUILT_IN, "--beam", 1001)
    assert "no folder" in refused("translate", tmp_path / "missing")
    assert "language pair" in refused("run", "--out", out, "--data", tmp_path)
    assert "epochs must be at least 0" in refused("pretrain", "--out", out, "--epochs", "nan")
    assert "the minimum is" in refused("pretrain", "--out", out, "--vocabulary-size", 50)
    assert "invalid choice" in refused(
        "train-agent", BUILT_IN, "--reward", "bleu", "--out", out, "--algo", "dqn"
    )
    assert "from scratch" in refused(
        "learn-reward", "--out", out, "--train", "last-layer", "--from-scratch"
    )
    assert "built-in network" in refused("export", BUILT_IN, "--out", out)
    assert not out.exists()
