"""The table that `prof.key_averages().table()` prints."""

import json
import re

import pytest

from tests.readers import samples
from tests.readers.samples import names, write
from tests.readers.text.samples import (
    GEMM,
    JOB,
    NVPROF_TEXT,
    TORCH_ROWS,
    TORCH_TABLE,
    notices,
    read,
    rows,
    torch_table,
    totals,
)
from traceanalyzer.errors import InputError, NotAProfile
from traceanalyzer.readers import load, open_inputs


def each_line(change):
    return "".join(change(line) + "\n" for line in TORCH_TABLE.splitlines())


def cells(line):
    return re.split(r"\s{2,}", line.strip())


def test_gpu_time_counts_once(tmp_path):
    trace = read(tmp_path, TORCH_TABLE)
    assert totals(trace) == JOB
    assert trace.ops.duration.sum() == 10_000_000
    assert rows(trace.calls, "count", "end") == [("cudaLaunchKernel", 30, 300_000)]
    assert (trace.capture.format, trace.capture.framework) == ("pytorch-summary", "pytorch")
    assert not trace.is_timeline
    assert not trace.notices


FORMS = {
    "in a log": f"loading\nstep 1 loss 0.5 50% 3ms\n{TORCH_TABLE}done: 100% of 3.0s, 50% of 1.0s\n",
    "prefix on each line": each_line(lambda line: f"(Worker_0 pid=41) INFO 12:00:01 {line}"),
    "prefix on the first line": f"INFO train.py:9] {TORCH_TABLE}",
    "quoted": each_line(lambda line: f"> {line}"),
    "collapsed spaces": each_line(lambda line: " ".join(line.split())),
    "markdown": each_line(lambda line: f"| {' | '.join(cells(line))} |"),
    "csv": each_line(lambda line: ",".join(f'"{cell}"' for cell in cells(line))),
    "tabs and decimal commas": each_line(lambda line: "\t".join(cells(line)).replace(".", ",")),
    "notebook": json.dumps({"cells": [{"outputs": [{"text": TORCH_TABLE.splitlines(keepends=True)}]}]}, indent=1),
    "without totals": TORCH_TABLE.partition("Self CPU time total")[0],
    "negative self time": torch_table([("train.py(13): <module>", -2199, -3, 1), *TORCH_ROWS]),
    "more columns": each_line(
        lambda line: (
            re.sub(r"(# of Calls)  $", r"CPU Mem  Self CUDA Mem  \1  Input Shapes  Total KFLOPs", line)
            if "Name" in line
            else re.sub(r"( \d+)  $", r" 0 B  -1.50 Gb \1  [[8, 64], []]  --", line)
        )
    ),
    "another device name": torch_table(TORCH_ROWS, device="GPU"),
    "older labels": TORCH_TABLE.replace("# of Calls", "Number of Calls").replace(
        "Self CUDA time total", "CUDA time total"
    ),
    "printed twice, in two orders": torch_table(TORCH_ROWS[:4]) + torch_table(TORCH_ROWS[:2:-1]),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms(tmp_path, form):
    trace = load(write(tmp_path / "log", FORMS[form].encode()))
    assert (totals(trace), trace.notices) == (JOB, ())


@pytest.mark.parametrize(
    "more",
    [
        [("ProfilerStep*", 0, 4000, 5)],
        [("Optimizer.step#AdamW.step", 0, 300, 5), ("nccl:all_reduce", 0, 200, 5), ("## Call Graph ##", 0, 9, 1)],
        [("model_inference", 0, 10_400, 1)],
        [("forward", 0, 3000, 5), ("backward", 0, 6500, 5)],
        [("forward", 0, 1, 1), ("forward", 40, 0, 1)],
        [("FSDP::all_gather (layer1)", 0, 900, 5), ("Torch-Compiled Region: 0/0", 0, 900, 5)],
    ],
    ids=lambda more: more[0][0],
)
def test_ranges_on_the_gpu_are_no_kernels(tmp_path, more):
    trace = read(tmp_path, torch_table([*more, *TORCH_ROWS]))
    assert (totals(trace), trace.notices) == (JOB, ())


def test_kernels_with_plain_names_are_told_from_ranges(tmp_path):
    kernels = [("ampere_sgemm_128x64_tn", 0, 6000, 1), ("triton_poi_fused_0", 0, 3000, 9), ("my_softmax", 0, 1000, 9)]
    others = [("forward", 0, 4500, 9), ("triton_poi_fused_0", 80, 3000, 9), ("my_softmax", 80, 1000, 9)]
    assert sorted(names(read(tmp_path, torch_table(others + kernels)).ops)) == sorted(row[0] for row in kernels)


def test_a_total_that_counts_ranges_too_is_no_sign_of_a_cut(tmp_path):
    trace = read(tmp_path, torch_table([("ProfilerStep*", 0, 8000, 5), *TORCH_ROWS], total_us=18_000))
    assert (totals(trace), trace.notices, trace.capture.unlisted_ns) == (JOB, (), 0)


@pytest.mark.parametrize("has_totals", [True, False])
def test_rows_past_the_row_limit_are_unlisted_time(tmp_path, has_totals):
    text = torch_table(TORCH_ROWS[:2])
    trace = read(tmp_path, text if has_totals else text.partition("Self CPU time total")[0])
    assert totals(trace) == (10, 6_000_000, None)
    assert trace.capture.unlisted_ns == 4_000_000
    cut = notices(trace)["cut-off-table"]
    assert cut.lossy and "hold 40% of" in cut.text and "row_limit=-1" in cut.text


def test_clipped_names_are_marked(tmp_path):
    clipped = "void at::native::vectorized_elementwise_kernel<4, at..."
    trace = read(tmp_path, torch_table([(clipped, 0, 6000, 3), (clipped, 0, 4000, 2)]))
    assert rows(trace.ops, "count") == [(clipped[:-3] + "…", 3), (clipped[:-3] + "…", 2)]
    assert "max_name_column_width" in notices(trace)["clipped-names"].text


def test_mingled_rows_of_two_processes_are_lossy(tmp_path):
    trace = read(tmp_path, torch_table([*TORCH_ROWS, (GEMM, 0, 5900, 10)]))
    assert notices(trace)["inconsistent-rows"].lossy


def test_a_damaged_row_is_counted(tmp_path):
    found = notices(read(tmp_path, TORCH_TABLE.replace("1.500ms        15.00%", "1.5 loss=3")))
    assert found["unreadable-rows"].lossy and found["cut-off-table"].lossy


def test_several_tables_are_runs(tmp_path):
    log = TORCH_TABLE + "optimized:\n" + torch_table([(GEMM, 0, 3000, 10)], total_us=3000)
    assert totals(read(tmp_path, log, run=1)) == JOB
    assert totals(read(tmp_path, log, run=2)) == (10, 3_000_000, 0)
    both = read(tmp_path, log)
    assert (both.capture.runs, totals(both)) == (2, (40, 10_500_000, 2_000_000))


def test_a_run_of_operators_alone_is_not_dropped_quietly(tmp_path):
    log = TORCH_TABLE + torch_table([("aten::mm", 900, 60_000, 10)], total_us=60_000)
    assert notices(read(tmp_path, log))["cut-off-table"].lossy
    with pytest.raises(InputError, match="lists only operators"):
        read(tmp_path, log, run=2)


def test_nvidias_table_of_the_same_log_wins(tmp_path):
    trace = read(tmp_path, TORCH_TABLE + NVPROF_TEXT)
    assert (trace.capture.format, totals(trace)) == ("nvprof-summary", JOB)


def test_a_table_beside_a_trace_is_read_only_if_named(tmp_path):
    table = write(tmp_path / "profiler_out_0.txt", TORCH_TABLE.encode())
    assert load(tmp_path).capture.format == "pytorch-summary"
    trace = write(tmp_path / "trace.json", samples.kineto())
    assert load(tmp_path).capture.format == "pytorch-profiler"
    with open_inputs([table, trace]) as inputs:
        assert len(inputs.units) == 2


WITHOUT_KERNELS = {
    "has no GPU time": "Name  Self CPU %  Self CPU  CPU total %  CPU total  CPU time avg  # of Calls  "
    "Source Location  Total KFLOPs\naten::mm  90.00%  9.000ms  90.00%  9.000ms  3.000ms  3  a.py(1)  65.5\n",
    "old autograd profiler": "Name  Self CPU total %  Self CPU total  CPU total %  CPU total  CPU time avg  "
    "CUDA total %  CUDA total  CUDA time avg  Number of Calls\n"
    "mm  90.00%  9.000ms  90.00%  9.000ms  3.000ms  50.00%  6.000ms  2.000ms  3\n",
    "lists only operators": torch_table(TORCH_ROWS[:1], total_us=60_000),
    "not an NVIDIA or AMD GPU": torch_table(TORCH_ROWS, device="XPU"),
    "lines are wrapped": each_line(lambda line: f"{line[:120]}\n{line[120:]}"),
}


@pytest.mark.parametrize("cause", WITHOUT_KERNELS)
def test_a_table_without_kernels_says_why(tmp_path, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        read(tmp_path, WITHOUT_KERNELS[cause])
    assert not isinstance(refusal.value, NotAProfile)


def test_real_tables(corpus):
    trace = load(corpus / "torch-table/key-averages-llm-generate.txt")
    assert trace.capture.runs == 2
    assert trace.ops.duration.sum() + trace.capture.unlisted_ns == pytest.approx(121_882_000 + 7_506_000, abs=10)
