import random
import warnings

import pytest

import traceanalyzer
from tests.readers.text import samples
from tests.readers.text.samples import JOB, NVPROF_CSV, NVPROF_TEXT, notices, read, totals
from traceanalyzer.errors import InputError, NotAProfile
from traceanalyzer.readers.limits import Limits


def without(log, word):
    return "".join(line for line in log.splitlines(keepends=True) if word not in line)


def test_a_table_that_is_cut_off(tmp_path):
    notice = notices(read(tmp_path, without(NVPROF_TEXT, "relu")))["cut-off-table"]
    assert notice.lossy
    assert "hold 15% of" in notice.text


def test_a_small_cut_is_reported_but_not_lossy(tmp_path):
    log = "Time(%),Time,Calls,Avg,Name\n99.00%,99.000ms,1,99.000ms,k\n...\n0.01%,10.000us,1,10.000us,j\n"
    assert not notices(read(tmp_path, log))["cut-off-table"].lossy


def test_many_rows_that_round_to_zero_are_no_cut(tmp_path):
    log = "Time (%),Total Time (ns),Instances,Name\n92.0,9200000,1,k\n" + "".join(
        f"0.0,4000,1,k{n}\n" for n in range(200)
    )
    assert read(tmp_path, log).notices == ()


@pytest.mark.parametrize("damaged", ["1.5000xs", "1.5.00ms", "", "#####"])
def test_an_unreadable_row_is_counted(tmp_path, damaged):
    trace = read(tmp_path, NVPROF_TEXT.replace("1.5000ms", damaged))
    notice = notices(trace)["unreadable-rows"]
    assert (totals(trace)[0], notice.count, notice.lossy) == (10, 1, True)
    assert "line 8" in notice.text


def test_an_unreadable_api_row_costs_no_gpu_time(tmp_path):
    trace = read(tmp_path, NVPROF_TEXT.replace("1.20000s", "?"))
    assert (totals(trace), notices(trace)["unreadable-rows"].limits_trust) == (JOB, False)


@pytest.mark.parametrize(("old", "new"), [("1.5000ms", "15.000ms"), ("15.00%", "35.00%"), ("  20  75", "  29  75")])
def test_a_row_that_contradicts_itself(tmp_path, old, new):
    assert notices(read(tmp_path, NVPROF_TEXT.replace(old, new)))["inconsistent-rows"].lossy


def test_a_programs_own_numbers_after_the_table_are_not_rows(tmp_path):
    trace = read(tmp_path, samples.NVPROF_OLD_TEXT.partition("\n\n")[0] + "\nLosses:\n1 2 3 4 5 6 done\n7 8 9\n")
    assert (totals(trace), trace.notices) == (JOB, ())


def test_a_stray_mark_in_a_header_is_no_column(tmp_path):
    assert totals(read(tmp_path, NVPROF_TEXT.replace("  Avg  ", '  Avg  "  '))) == JOB


def test_nvprofs_warning_of_lost_records(tmp_path):
    warning = "==41== Warning: 12 records have invalid timestamps due to insufficient device buffer space.\n"
    notice = notices(read(tmp_path, NVPROF_TEXT.replace("epoch", warning + "epoch")))["lost-records"]
    assert (notice.count, notice.lossy) == (12, True)


@pytest.mark.parametrize(
    "log",
    [
        "==1== Profiling result:\nNo kernels were profiled.\n",
        "======== Warning: No CUDA application was profiled, exiting\n",
        "SKIPPED: a.sqlite does not contain CUDA kernel data.\n",
    ],
)
def test_no_kernels_is_a_result(tmp_path, log):
    assert totals(read(tmp_path, log))[:2] == (0, 0)


def test_nsys_without_any_cuda_call_says_so(tmp_path):
    log = "".join(f"SKIPPED: a.sqlite does not contain CUDA {what} data.\n" for what in ("trace", "kernel"))
    assert notices(read(tmp_path, log)).keys() == {"no-cuda-events"}


REFUSED = {
    "metrics or events": '"Device","Kernel","Invocations","Metric Name","Min"\n"T4 (0)","k",1,"ipc",1.5\n',
    "of metrics": "==1== Profiling result:\n==1== Metric result:\nInvocations  Metric Name  Min\n",
    "Nsight Compute": '"ID","Process ID","Process Name","Kernel Name","Metric Name","Metric Unit","Metric Value"\n',
    "nvprof output lists only CUDA API": without(NVPROF_CSV, "GPU activities"),
    "lists only CUDA API calls": samples.NSYS_API,
    "only NVTX": samples.NSYS_NVTX,
    "only the sizes": samples.NSYS_SIZES,
    "no report of GPU kernels": "Time (%),Total Time (ns),Num Calls,Avg (ns),Name\n100.0,5,1,5.0,poll\n",
    "no rows": NVPROF_CSV.partition('"GPU')[0],
    "no results": NVPROF_TEXT.partition("epoch")[0],
    "does not support this GPU": "======== Warning: nvprof is not supported on devices with compute capability 8.0\n",
    "lacks a column": samples.NSYS_KERNELS.replace("Instances", "Whatever"),
    "header of PyTorch's printed table": "Name  Self CPU %  Self CPU  # of Calls\naten::mm  9.00%  1.0ms  3\n",
    "row of units": without(NVPROF_CSV, ",%,"),
    "without the header": NVPROF_CSV.partition("ms,\n")[2],
    "misread the decimal points": "Time(%);Time;Calls;Name\n%;ms;;\n60.123.456;6.012.345;10;k\n",
    "'2,670' is ambiguous": "Time(%)\tTime (ms)\tCalls\tName\n100\t2,670\t1\tk\n",
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_recognised_file_without_timings_says_what_it_is(tmp_path, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        read(tmp_path, REFUSED[cause])
    assert refusal.value.hint
    assert not isinstance(refusal.value, NotAProfile)


@pytest.mark.parametrize(
    "content",
    [
        "",
        "hello\n",
        "name,start,duration\nmeeting,9,30\n",
        "name,count,total,average\napples,3,6,2\n",
        "name,time,count,avg,min,max\nquery,3,1,3,3,3\n",
        "==12== Warning: set address range perms\n",
        bytes(range(256)) * 50,
    ],
    ids=["empty", "prose", "calendar", "shopping", "timings", "valgrind", "binary"],
)
def test_anything_else_is_not_a_profile(tmp_path, content):
    with pytest.raises(NotAProfile):
        read(tmp_path, content)


@pytest.mark.parametrize("layout", samples.ALL)
@pytest.mark.parametrize(("key", "limit"), [("line_length", 60), ("name_length", 30)])
def test_limits(tmp_path, layout, key, limit):
    with pytest.raises(InputError, match=key):
        read(tmp_path, samples.ALL[layout], limits=Limits(**{key: limit}))


def mutated(log, rng):
    data = bytearray(log.encode())
    pieces = [*(bytes([byte]) for byte in b'\0\t\n\r "%(),-.09;[]|\xff'), b"9" * 30, b"e99", "²…".encode(), b""]
    for _ in range(rng.randint(1, 6)):
        at, source = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1)
        insert = rng.choice(pieces) if rng.random() < 0.7 else data[source : source + rng.randrange(200)]
        data[at : at + rng.choice([0, 0, 1, 1, 5, 60])] = insert
    return bytes(data)


@pytest.mark.parametrize("layout", samples.ALL)
def test_any_bytes_give_a_trace_or_an_input_error(tmp_path, layout):
    rng = random.Random(layout)
    for content in [*(mutated(samples.ALL[layout], rng) for _ in range(60)), rng.randbytes(300)]:
        with warnings.catch_warnings(action="error"):
            try:
                trace = read(tmp_path, content)
            except InputError:
                continue
        assert (trace.ops.duration >= 0).all()
        assert (trace.ops.count >= 0).all()


def test_rows_that_are_cut_off_do_not_inflate_the_others(tmp_path):
    (path := tmp_path / "cut.txt").write_text(
        "Type Time(%) Time Calls Avg Min Max Name\n"
        "GPU activities: 8.01% 80.100ms 10 8.0100ms 8.0100ms 8.0100ms volta_sgemm_128x64_nn\n"
        "2.00% 20.000ms 10 2.0000ms 2.0000ms 2.0000ms [CUDA memcpy HtoD]\n"
    )
    result = traceanalyzer.analyze(path)
    assert "rows that are cut off (90%)" in result.verdict.text
    assert [(finding.rule, round(finding.share, 2)) for finding in result.findings] == [("fp32-fallback", 0.08)]
    assert result.totals.kernel_time_ns == 80_100_000


def test_json_reports_of_one_run_named_together_are_one_trace(tmp_path):
    cells = '"Time (%)":100.0,"Total Time (ns)":500,"{}":5,"Avg (ns)":100.0,"Min (ns)":100,"Max (ns)":100'
    (kernels := tmp_path / "a_cuda_gpu_kern_sum.json").write_text(f'[{{{cells.format("Instances")},"Name":"step"}}]')
    (copies := tmp_path / "a_cuda_gpu_mem_time_sum.json").write_text(
        f'[{{{cells.format("Count")},"Operation":"[CUDA memcpy Host-to-Device]"}}]'
    )
    result = traceanalyzer.analyze([kernels, copies])
    assert (result.job, result.totals.kernel_count, result.totals.htod_time_ns) == (None, 5, 500)
