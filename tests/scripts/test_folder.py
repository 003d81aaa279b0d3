import json
import shutil
import time

import pytest
from nmt_cli.pipeline.folder import Stage
from nmt_cli.pipeline.record import checksum, files_in

from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.training.logs import Log


def put(path, text="mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def train(stage, meanwhile=lambda: None):
    workspace = stage.workspace(stage.folder.name)
    Log(workspace.tensorboard).close()
    meanwhile()
    put(workspace.checkpoint, "state")


def run(folder, seed=0, overwrite=False, meanwhile=lambda: None):
    """A run of two nested stages. Returns those that it had to train."""
    trained = []
    with Stage(folder, {"seed": seed}, overwrite=overwrite) as whole:
        if whole.results is not None:
            return None
        for name in ("first", "second"):
            with Stage(folder / name, {name: seed}, tensorboard=folder / "tensorboard") as stage:
                if stage.results is None:
                    train(stage, meanwhile if name == "second" else lambda: None)
                    put(stage.folder / "parts/weights", f"{name} {seed}")
                    stage.finish({})
                    trained.append(name)
        put(folder / f"texts/{seed}.txt", "output")
        whole.finish({})
    return trained


def interrupt():
    raise KeyboardInterrupt


def contents(folder):
    return {name: (folder / name).read_bytes() for name in files_in(folder)}


def test_overwrite_removes_all_that_was_written_and_nothing_else(tmp_path):
    def user_writes():
        put(tmp_path / "texts/during.txt")
        time.sleep(0.02)  # longer than a tick of the file system's clock

    run(tmp_path, meanwhile=user_writes)
    for name in ("texts/after.txt", "train.en", "tensorboard/first/notes"):
        put(tmp_path / name)
    with Stage(tmp_path / "own", {}) as stage:
        stage.finish({})
    with Stage(tmp_path, {"seed": 1}, overwrite=True):
        pass
    assert files_in(tmp_path) == [
        *("own/training.json", "tensorboard/first/notes", "texts/after.txt"),
        *("texts/during.txt", "train.en", "training.json"),
    ]
    assert not (tmp_path / "first").exists()


def test_overwrite_clears_an_interrupted_run(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, meanwhile=interrupt)
    assert run(tmp_path, 1, overwrite=True) == ["first", "second"]
    assert len(list(tmp_path.glob("tensorboard/*/*"))) == 2


@pytest.mark.parametrize("name", ["texts/1.txt", "second/checkpoints/best.pt", "first/notes"])
def test_overwrite_stops_first_if_it_could_harm_another_file(tmp_path, name):
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, meanwhile=interrupt)
    put(tmp_path / name)
    before = contents(tmp_path)
    with pytest.raises(InputError, match=f"does not list: {name}"):
        run(tmp_path, 1, overwrite=True)
    assert contents(tmp_path) == before


def test_another_command_may_use_names_that_the_first_did_not(tmp_path):
    with Stage(tmp_path, {"pretraining": 1}) as stage:
        stage.finish({})
    put(tmp_path / "texts/0.txt")
    with pytest.raises(InputError, match="does not list: texts/0.txt"):
        run(tmp_path, overwrite=True)


@pytest.mark.parametrize("record", ['{"epoch": 3}', '{"settings": {"seed": 0}}', "[" * 20_000, ""])
def test_another_projects_record_lists_nothing(tmp_path, record):
    put(tmp_path / "training.json", record)
    put(tmp_path / "checkpoints/last.pt")
    before = contents(tmp_path)
    with pytest.raises(InputError):
        run(tmp_path, overwrite=True)
    assert contents(tmp_path) == before


def test_a_stage_that_another_command_writes_or_wrote_is_left_alone(tmp_path):
    run(tmp_path)
    with Stage(tmp_path / "first", {"other": 1}, overwrite=True) as stage:
        with pytest.raises(InputError, match="another command is writing to .*first"):
            run(tmp_path, overwrite=True)
        stage.finish({})
    with pytest.raises(InputError, match="does not list: first/training.json"):
        run(tmp_path, overwrite=True)
    with pytest.raises(InputError, match="changed since: .*first"):
        run(tmp_path)


@pytest.mark.parametrize(
    ("name", "again"),
    [("second", ["second"]), ("first/parts", ["first"]), ("texts", []), ("tensorboard", None)],
)
def test_what_was_deleted_from_a_finished_run_is_made_again(tmp_path, name, again):
    run(tmp_path)
    shutil.rmtree(tmp_path / name)
    assert run(tmp_path) == again
    assert run(tmp_path) is None


def test_a_changed_output_is_refused_by_name(tmp_path):
    run(tmp_path)
    shutil.copy(tmp_path / "first/parts/weights", tmp_path / "second/parts/weights")
    with pytest.raises(InputError, match="changed since: .*second/parts/weights"):
        run(tmp_path)


def test_a_record_of_format_2_still_opens(tmp_path):
    record = {"format": 2, "settings": {"seed": 0}}
    put(tmp_path / "training.json", json.dumps(record))
    put(tmp_path / "checkpoints/model.pt", "state")
    with Stage(tmp_path, {"seed": 0}) as stage:
        assert stage.workspace("model").checkpoint.read_text() == "state"
        stage.finish({})
    assert files_in(tmp_path) == ["training.json"]

    put(tmp_path / "training.json", json.dumps({**record, "results": {"best_step": 3}}))
    put(tmp_path / "weights")
    put(
        tmp_path / "config.json",
        json.dumps({"sha256": {"weights": checksum(tmp_path / "weights")}}),
    )
    with Stage(tmp_path, {"seed": 0}) as stage:
        assert stage.results == {"best_step": 3}
    (tmp_path / "weights").unlink()
    with Stage(tmp_path, {"seed": 0}) as stage:
        assert stage.results is None
