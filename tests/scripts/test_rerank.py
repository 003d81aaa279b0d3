import pytest

from irl.uses.reranking import rerank
from nmt_env import InputError
from nmt_env.rewards.folder import BUILT_IN
from nmt_env.toolkit.text.corpus import sides


@pytest.fixture
def texts(corpus):
    return sides(corpus.dev[:3])


@pytest.fixture
def file(tmp_path):
    def write(name, lines):
        data = (line if isinstance(line, bytes) else line.encode() for line in lines)
        (tmp_path / name).write_bytes(b"".join(line + b"\n" for line in data))
        return tmp_path / name

    return write


@pytest.fixture
def command(texts, file):
    return "rerank", BUILT_IN, "--source", file("source", texts[0])


def test_the_best_system_wins_each_line_as_it_was_given(cli, command, file, texts, reward):
    (sources, (a, b, c)), spaced = texts, texts[1][1].replace(" ", "  ")
    first, second, table = file("1", [a, c, c]), file("2", [b, spaced, ""]), file("table", [])
    assert cli(*command, first, second, "--scores", table).splitlines() == [a, spaced, c]
    rows = [line.split("\t") for line in table.read_text("utf-8").splitlines()]
    assert [row[0] for row in rows] == list("112233")
    assert [row[2:] for row in rows[2:4]] == [[str(second), spaced], [str(first), c]]
    assert float(rows[0][1]) == pytest.approx(reward.score(sources[:1], [a])[0], abs=1e-4)


@pytest.mark.parametrize(
    ("row", "first"),
    [
        ("{}\t{score}\t{text}", 1),
        ("{} ||| {text}  ||| LM0= -3.5 Distortion0= 0 ||| {score}", 0),
        ("{} ||| {text} ||| F0= -1 ||| {score} ||| 0-0 1-1", 0),
    ],
)
def test_n_best_lists(cli, command, file, texts, row, first):
    references = texts[1]
    rows = [
        row.format(index + first, score=score, text=text)
        for index in range(3)
        for score, text in ((-1e-05, references[index - 1]), (-2.5, references[index]))
    ]
    assert cli(*command, file("list", rows)).splitlines() == references
    own = cli(*command, file("list", rows), "--own-weight", 1e4).splitlines()
    assert own == [references[index - 1] for index in range(3)]


def test_it_reads_what_translate_writes(cli, command, file, texts):
    source = command[-1].read_bytes()
    listed = cli("translate", BUILT_IN, "--n-best", 3, stdin=source)
    best = cli("translate", BUILT_IN, stdin=source)
    assert cli(*command, "-", stdin=listed.encode()) == best


def test_a_bad_candidate_costs_no_other_its_place(cli, file, texts, capsys):
    (x, y, z), (a, b, c) = texts
    source, first = file("source", [x, "", y, z]), file("1", [b"M\xfcde", "Ja", "Hund " * 2000, c])
    with pytest.raises(SystemExit, match="1"):
        cli("rerank", BUILT_IN, "--source", source, first, file("2", [a, "", b, a]))
    output, errors = capsys.readouterr()
    assert output.splitlines() == [a, "", b, c]
    assert f"{first}, line 1: UTF-8" in errors and f"{first}: target line 3 has" in errors


def test_a_source_without_candidates_keeps_its_line(cli, command, file, capsys):
    with pytest.raises(SystemExit, match="1"):
        cli(*command, file("list", ["1\t0\tEins", "3\t0\tDrei"]))
    output, errors = capsys.readouterr()
    assert output == "Eins\n\nDrei\n" and "source line 2 has no candidate" in errors


def test_refusals(refused, command, file, texts):
    good = file("good", texts[1])
    assert "short has 1" in refused(*command, good, file("short", ["Ja"]), good)
    assert "no source 3" in refused(*command, file("list", ["3 ||| Ja ||| f= 1 ||| 0"]))
    assert "needs n-best lists" in refused(*command, good, "--own-weight", 1)
    assert "overwrite" in refused(*command, good, "--scores", good)
    assert good.read_text("utf-8").splitlines() == texts[1]


def test_from_python(reward, texts):
    sources, references = texts
    assert rerank(reward, sources, [references] * 3) == references
    with pytest.raises(InputError, match="source 2 has no candidate"):
        rerank(reward, sources, [references, [], references])
    with pytest.raises(TypeError):
        rerank(reward, sources, references)
