import threading
import time

import pytest

from traceanalyzer import Config, analyze, threads
from traceanalyzer.measure.loops import sequence
from traceanalyzer.measure.scope import Scope, per_scope
from traceanalyzer.readers import ReadOptions, load


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(threads, "cores", lambda: 2)


def test_work_meanwhile_runs_beside_the_block_and_has_ended_after_it():
    begun, done = threading.Event(), []
    with threads.meanwhile(lambda: done.append(begun.wait(10)), rows=10**6):
        begun.set()
    assert done == [True]


def test_its_failure_is_raised():
    with pytest.raises(ZeroDivisionError), threads.meanwhile(lambda: 1 / 0, rows=10**6):
        pass


@pytest.mark.parametrize("rows", [1, 10**6])
def test_its_result_is_given(rows):
    with threads.meanwhile(lambda: 7, rows) as result:
        assert result() == 7


def test_a_feature_is_measured_once_for_each_scope(fixtures):
    measured = analyze(fixtures / "synthetic-fp16-conversions.csv").scope.measured
    first, second, seen = Scope(measured, None), Scope(measured, None), []

    @per_scope
    def feature(scope):
        seen.append(scope)
        time.sleep(0.02)  # lets the other thread ask meanwhile
        return None if scope is first else 7

    assert threads.each(feature, [first, first, second, second], rows=10**6) == [None, None, 7, 7]
    assert seen == [first, second]


def test_threads_and_blocks_change_neither_a_report_nor_its_page(fixtures, monkeypatch):
    def outputs():
        return [(result.to_dict(), result.to_html()) for result in map(analyze, sorted(fixtures.glob("*.sqlite")))]

    at_once = outputs()
    monkeypatch.setattr(threads, "_WORTH_THREADS", 0)
    monkeypatch.setattr(threads, "BLOCK_ROWS", 101)
    monkeypatch.setattr(sequence, "BLOCK_ROWS", 101)
    assert at_once
    assert outputs() == at_once


def test_only_a_long_export_runs_other_work_while_it_is_read(fixtures, monkeypatch):
    ran_on = []
    options = ReadOptions(while_waiting=lambda: ran_on.append(threading.current_thread()))
    load(fixtures / "synthetic-fp16-conversions.sqlite", options)
    assert ran_on == []
    monkeypatch.setattr(threads, "_WORTH_THREADS", 0)
    load(fixtures / "synthetic-fp16-conversions.sqlite", options)
    assert len(ran_on) == 1
    assert ran_on[0] is not threading.current_thread()


def test_a_users_rule_runs_on_the_callers_thread(fixtures, monkeypatch, tmp_path):
    (tmp_path / "where.py").write_text(
        "import threading\n"
        "from traceanalyzer.rulekit import Passed\n"
        "def check(profile, thresholds):\n"
        "    return Passed(threading.current_thread().name)\n"
    )
    monkeypatch.setattr(threads, "_WORTH_THREADS", 0)
    result = analyze(fixtures / "synthetic-fp16-conversions.sqlite", config=Config(rule_dirs=(tmp_path,)))
    (check,) = (check for check in result.to_dict()["checks"] if check["rule"] == "where")
    assert threading.current_thread().name in check.values()
