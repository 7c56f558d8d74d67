"""Profiler output as it stands in READMEs, forum posts and notebooks, and text that only talks about it."""

import html
import json
from csv import reader

import pytest

from tests.readers.text import samples
from tests.readers.text.samples import JOB, NSYS_COPIES, NSYS_KERNELS, notices, read, rows, save, totals
from traceanalyzer.errors import NotAProfile
from traceanalyzer.readers import load

SCRIPT = "import sys\n\ndef main():\n    {}\n    rows = []\n    parse(rows)\n    return rows\n"
MENTIONS = [
    '    if not kernels:\n        yield "No kernels were profiled."\n',
    "print('No kernels were profiled.')\n",
    'MESSAGES = [\n    "No kernels were profiled.",\n]\n',
    "# No kernels were profiled.\n",
    SCRIPT.format('# "Type","Time(%)","Time","Calls","Avg","Min","Max","Name"'),
    SCRIPT.format('labels = ["Start", "Duration", "Grid X", "Grid Y", "Device"]'),
    SCRIPT.format('begins = "==1== NVPROF is profiling process" in log or "GPU activities" in log'),
    "Sometimes nvprof says No kernels were profiled.\n",
    "No kernels were profiled? Flush the buffers first.\n",
    "The run ended with `SKIPPED: a.sqlite does not contain CUDA kernel data.`\n",
    'log = "======== Warning: No CUDA application was profiled, exiting"\n',
    'skip = line.startswith("==PROF==") or "Self CPU %" in line\n',
    "# Help\n\nYou may see\n\n```\nSKIPPED: a.sqlite does not contain CUDA kernel data.\n```\n\nUpdate.\nThen retry.\n",
]


@pytest.mark.parametrize("text", MENTIONS)
def test_a_mention_of_a_message_is_no_profile(tmp_path, text):
    with pytest.raises(NotAProfile):
        read(tmp_path, text)


def test_a_folder_with_source_code_holds_one_trace(tmp_path):
    save(tmp_path, MENTIONS[0], "writer.py")
    save(tmp_path, samples.NVPROF_TEXT)
    assert totals(load(tmp_path)) == JOB


@pytest.mark.parametrize("prefix", ["", "> ", "[rank0]: ", "12:00:01 INFO ", "web-1  | ", "2024-01-02 info "])
def test_the_message_itself_counts_after_a_prefix(tmp_path, prefix):
    lines = ["step"] * 9 + ["==7== Profiling result:", "No kernels were profiled."]
    assert totals(read(tmp_path, "".join(f"{prefix}{line}\n" for line in lines))) == (0, 0, 0)


def test_markdown_emphasis_and_escapes_are_not_part_of_a_cell(tmp_path):
    table = r"""
| Time (%) | Total Time (ns) | Instances | Kernel |
|---|---|---|---|
| **60.0** | **6,000** | **3** | **`blur<float>`** |
| *20.0* | 2,000 | 2 | void edge\_scan\<int\>(int \*) |
"""
    trace = read(tmp_path, table)
    assert rows(trace.ops, "count", "end") == [("blur<float>", 3, 6000), ("void edge_scan<int>(int *)", 2, 2000)]
    assert "hold 20% of" in notices(trace)["cut-off-table"].text


def test_digits_grouped_by_spaces_in_misaligned_columns(tmp_path):
    log = """
 Time(%)  Total Time (ns)  Instances      Average         Minimum        Maximum     Name
 -------  ---------------  ---------  ---------------  -------------  -------------  ----
    75,0  300 000 000      1 200      250 000,0      100 000  2 000 000  blur(int, int)
    25,0  100 000 000         50  2 000 000,0      900 000  3 000 000  edge
"""
    trace = read(tmp_path, log)
    assert rows(trace.ops, "count", "end") == [("blur(int, int)", 1200, 300_000_000), ("edge", 50, 100_000_000)]
    assert trace.notices == ()


@pytest.mark.parametrize("title", ["OpenACC (excl):\n", ""])
def test_openacc_rows_are_no_kernels(tmp_path, title):
    table = "Time(%)  Time  Calls  Avg  Min  Max  Name\n100.00%  2.0000s  2  1.0s  1.0s  1.0s  acc_wait@heat.f90:31\n"
    trace = read(tmp_path, samples.NVPROF_OLD_TEXT + "\n" + title + table)
    assert (totals(trace), trace.notices) == (JOB, ())


@pytest.mark.parametrize("name", ["cudaMemsetKernel", "cudaFreeList_kernel"])
def test_a_kernel_named_like_a_call_is_a_kernel(tmp_path, name):
    assert totals(read(tmp_path, samples.NVPROF_TEXT.replace("_Z4reluPf", name))) == JOB


@pytest.mark.parametrize(("call", "copied_ns"), [("cudaMalloc", 0), ("cudaMemcpy", None)])
def test_copies_that_2019_announces_but_the_paste_leaves_out(tmp_path, call, copied_ns):
    log = samples.NSYS_API.replace("cudaMalloc", call) + "Generating CUDA Memory Operation Statistics...\n"
    assert totals(read(tmp_path, log + NSYS_KERNELS))[2] == copied_ns


def test_throughput_in_mbps_refines_a_tiny_size(tmp_path):
    log = samples.NSYS_TRACE_CSV.replace("MB/s", "MBps").replace("4.194,10485.760", "0.000,0.160")
    assert read(tmp_path, log).ops.bytes[0] == 64


@pytest.mark.parametrize("sample", ["nvprof-text", "nvprof-csv", "nsys-console", "nvprof-trace-text"])
def test_a_notebooks_output(tmp_path, sample):
    output = {"name": "stdout", "text": samples.ALL[sample].splitlines(keepends=True)}
    notebook = json.dumps({"cells": [{"outputs": [output], "source": ["!nvprof ./a.out"]}], "nbformat": 4}, indent=1)
    trace = load(save(tmp_path, notebook, "run.ipynb").path)
    assert rows(trace.ops) == rows(read(tmp_path, samples.ALL[sample]).ops)


def as_json(table, **options):
    labels, *records = reader(table.splitlines())
    return json.dumps([dict(zip(labels, map(json_value, record), strict=True)) for record in records], **options) + "\n"


def json_value(cell):
    return json.loads(cell) if cell[:1].isdigit() else cell or None


def as_html(table):
    lines = ["<table>"]
    for number, record in enumerate(reader(table.splitlines())):
        tag = "td" if number else "th"
        lines += ["  <tr>", *(f"    <{tag}>{html.escape(cell)}</{tag}>" for cell in record), "  </tr>"]
    return "\n".join([*lines, "</table>", ""])


@pytest.mark.parametrize(
    "form", [as_json, lambda table: as_json(table, indent=2), as_html], ids=["line", "json", "html"]
)
@pytest.mark.parametrize("tables", [[NSYS_KERNELS, NSYS_COPIES], [samples.NSYS_TRACE_CSV]], ids=["summary", "trace"])
def test_the_json_and_html_formats_of_nsys(tmp_path, form, tables):
    trace = read(tmp_path, "".join(map(form, tables)))
    assert (rows(trace.ops), trace.notices) == (rows(read(tmp_path, "\n".join(tables)).ops), ())


def test_a_damaged_json_record_is_counted(tmp_path):
    damaged = as_json(samples.NSYS_TRACE_CSV, indent=2).replace(": 1500000,", ": 15 00,")
    assert notices(read(tmp_path, damaged))["unreadable-rows"].count == 1


@pytest.mark.parametrize("width", range(80, 132, 3))
def test_names_that_a_terminal_wrapped(tmp_path, width):
    log = samples.NVPROF_TEXT.replace("float*, int", "float*, " * 40 + "int")
    pieces = (line[at : at + width].rstrip() for line in log.splitlines() for at in range(0, len(line), width))
    trace, whole = read(tmp_path, "\n".join(pieces)), read(tmp_path, log)
    assert (rows(trace.ops), rows(trace.calls), trace.notices) == (rows(whole.ops), rows(whole.calls), ())


def test_output_after_the_longest_row_is_no_part_of_its_name(tmp_path):
    log = samples.NVPROF_TEXT.replace(samples.GEMM + "\n", "k" * 60 + "\nepoch 2\n")
    assert "k" * 60 in read(tmp_path, log).ops.names


REMARKS = ["   <-- why so slow?", "[/code]", "</code></pre>", "```", " (300 ms!)", "  # here", "<--", ". Any idea?"]


@pytest.mark.parametrize("remark", REMARKS)
@pytest.mark.parametrize("log", ["NVPROF_TEXT", "NVPROF_OLD_TEXT", "NVPROF_CSV"])
def test_a_remark_after_the_last_row_leaves_it_an_api_call(tmp_path, log, remark):
    trace = read(tmp_path, getattr(samples, log).rstrip() + remark + "\n")
    assert totals(trace) == JOB
    assert sorted(trace.calls.names) == ["cudaLaunchKernel", "cudaMalloc"]


@pytest.mark.parametrize("remark", ["   <-- this one", "[/code]", " // mine"])
@pytest.mark.parametrize("kernel", ["_Z4reluPf", "cudaAdd(float*)", "void shift<int=-1, -2>(int[3])"])
def test_a_remark_is_no_part_of_a_kernels_name(tmp_path, kernel, remark):
    trace = read(tmp_path, samples.NVPROF_TEXT.replace("_Z4reluPf", kernel + remark))
    assert totals(trace) == JOB and kernel in trace.ops.names
