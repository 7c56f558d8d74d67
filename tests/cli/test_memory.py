import threading

import pytest

from traceanalyzer.api import analysis
from traceanalyzer.errors import InputError
from traceanalyzer.readers import room


def huge_array(*_):
    return bytearray(2**60)


def thread_with_huge_stack(*_):
    usual = threading.stack_size(2**60)
    try:
        threading.Thread().start()
    finally:
        threading.stack_size(usual)


@pytest.mark.parametrize("allocate", [huge_array, thread_with_huge_stack])
def test_running_out_of_memory_is_bad_input_and_no_fault_of_ours(allocate, cli, demo, monkeypatch):
    monkeypatch.setattr(analysis, "analyze_with", allocate)
    code, _, error = cli(demo)
    assert code == 2
    assert "not enough memory" in error
    assert "Traceback" not in error


@pytest.mark.parametrize("limit", ["max", str(2**30)])
def test_a_trace_that_cannot_fit_its_container_is_refused_before_it_is_read(limit, tmp_path, monkeypatch):
    (tmp_path / "memory.max").write_text(f"{limit}\n")
    monkeypatch.setattr(room, "_CONTAINER_LIMITS", (tmp_path / "memory.max", tmp_path / "absent"))
    fitting = room.memory_limit_bytes() // 100
    room.check_room("long.sqlite", fitting, 0)
    with pytest.raises(InputError, match=r"long\.sqlite: .* GPU operations need more than .* record a shorter time"):
        room.check_room("long.sqlite", 2 * fitting, 0)
