import errno
import threading
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from nmt_env.toolkit.training import logs


def test_a_resumed_log_discards_what_came_after_its_checkpoint(tmp_path):
    first = logs.Log(tmp_path)
    for step in (1, 2, 3):
        first.scalars({"loss": step}, step, "train/")
    second = logs.Log(tmp_path, resumed_at=1)
    second.scalars({"loss": 7}, 2, "train/")
    events = EventAccumulator(str(tmp_path)).Reload().Scalars("train/loss")
    assert [(event.step, event.value) for event in events] == [(1, 1), (2, 7)]
    first.close()
    second.close()


def test_a_full_disk_is_an_error_in_the_caller_that_names_the_file(tmp_path, monkeypatch):
    def full(*_):
        assert threading.current_thread() is threading.main_thread()
        raise OSError(errno.ENOSPC, "No space left on device")

    log = logs.Log(tmp_path)
    monkeypatch.setattr(logs.RecordWriter, "write", full)
    with pytest.raises(OSError, match="No space left") as error:
        log.scalars({"loss": 1}, 1)
    assert Path(error.value.filename).parent == tmp_path
    log.close()


def test_progress_in_a_file_is_plain_lines_that_go_on_after_a_resume(capsys, monkeypatch):
    monkeypatch.setattr(logs, "PLAIN_INTERVAL", 0)
    bar = logs.percent_bar("policy", row=2)
    for change in (0.8, 0.01, 0.01):
        bar.update(change)
    bar.close()
    text = capsys.readouterr().err
    assert "\r" not in text and "\x1b" not in text
    shown = [line.partition(" |")[0] for line in text.splitlines()]
    assert shown == ["policy: 0%", "policy: 80%", "policy: 81%", "policy: 82%"]


def test_progress_in_a_file_ends_with_where_it_got_to(capsys):
    with logs.progress_bar("learning", total=4) as bar:
        bar.update(4)
    assert capsys.readouterr().err.splitlines()[-1].startswith("learning: 100% | 4/4")
