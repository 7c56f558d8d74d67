import os
import signal
import subprocess
import sys
import threading

import psutil
import pytest

from tests.conftest import ROOT
from tests.workers.tasks import act, assert_nothing_left, wait_for
from traceanalyzer.errors import NotAProfile
from traceanalyzer.workers import Done, Failure, run_tasks
from traceanalyzer.workers.family import Family


def test_each_item_has_its_outcome_and_a_failure_costs_only_its_own():
    items = [("square", 2), ("refuse",), ("crash",), ("divide",), ("square", 3)]
    found = dict(run_tasks(act, items, jobs=2))
    assert (found[0], found[4]) == (Done(4), Done(9))
    assert [found[index].kind for index in (1, 2, 3)] == [Failure.INPUT, Failure.DIED, Failure.FAULT]
    assert isinstance(found[1].error, NotAProfile)
    assert found[1].reason == "a.txt: it is a poem. Send a trace."
    assert "code 3" in found[2].reason
    assert "1 / 0" in found[3].details


def test_a_process_is_reused_even_after_bad_input():
    found = dict(run_tasks(act, [("pid",), ("refuse",), ("pid",)], jobs=1))
    assert found[0] == found[2] != Done(os.getpid())


def test_the_time_limit_kills_the_worker_with_its_children_and_files(tmp_path):
    found = dict(run_tasks(act, [("hang", tmp_path / "note"), ("square", 4)], jobs=1, time_limit_s=1))
    assert (found[0].kind, found[0].reason) == (Failure.LIMIT, "it took longer than the time limit of 1 s")
    assert found[1] == Done(16)
    assert_nothing_left(tmp_path / "note")


@pytest.mark.parametrize("action", ["hog", "hog_in_child"])
def test_the_memory_limit_counts_children_too(action):
    found = dict(run_tasks(act, [(action,), ("square", 4)], jobs=1, memory_limit_bytes=150_000_000))
    assert (found[0].kind, found[0].reason) == (Failure.LIMIT, "it needed more than the memory limit of 150 MB")
    assert found[1] == Done(16)


def test_results_come_as_they_finish_and_closing_ends_the_rest(tmp_path):
    results = run_tasks(act, [("hang", tmp_path / "note"), ("square", 2)], jobs=2)
    assert next(results) == (1, Done(4))
    wait_for((tmp_path / "note").exists)
    results.close()
    assert_nothing_left(tmp_path / "note")


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_workers_of_a_script_without_a_main_guard_end_with_it(tmp_path, name):
    script = tmp_path / "script.py"
    script.write_text(
        f"import signal, sys; sys.path.insert(0, {str(ROOT)!r})\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "from tests.workers.tasks import act\n"
        "from traceanalyzer.workers import run_tasks\n"
        "print('script ran', file=sys.stderr)\n"
        "list(run_tasks(act, [('hang', 'note')]))\n"
    )
    with subprocess.Popen([sys.executable, script], cwd=tmp_path, stderr=subprocess.PIPE, text=True) as parent:
        wait_for((tmp_path / "note").exists)
        parent.send_signal(getattr(signal, name))
        assert parent.communicate(timeout=30)[1].count("script ran") == 1
    assert_nothing_left(tmp_path / "note")


def test_modules_in_the_working_directory_are_not_imported(tmp_path, monkeypatch):
    (tmp_path / "json.py").write_text("raise SystemExit(9)")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry not in ("", ".")])
    assert list(run_tasks(act, [("read", "json.py")])) == [(0, Done("raise SystemExit(9)"))]


def test_an_item_that_cannot_be_sent_is_raised_to_the_caller():
    with pytest.raises(TypeError, match="pickle"):
        list(run_tasks(act, [(number for number in ())]))


def test_a_kill_reaches_a_new_child_while_another_thread_looks_for_children(monkeypatch):
    """The thread that waits for a task looks twice a second, also while another one closes the worker."""
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as child:
        family = Family(os.getpid())
        watcher, watching, killed = threading.Thread(target=family.refresh), threading.Event(), threading.Event()

        def children(process, recursive):
            if threading.current_thread() is watcher:
                watching.set()
                killed.wait(10)
            else:
                watcher.start()
                watching.wait(0.2)  # in vain, if the watcher has to wait for its turn
            return [psutil.Process(child.pid)]

        monkeypatch.setattr(psutil.Process, "children", children)
        family.kill_descendants()
        killed.set()
        assert child.wait(5) != 0
        watcher.join()
