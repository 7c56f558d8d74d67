import csv
import io
import random
import shutil
from functools import partial

import pytest

from tests import kernel_reports as reports
from tests.handmade import A100
from tests.kernel_reports import FULL, NAME, STRIDED, Measured, saved, timeline
from tests.readers.samples import KERNEL_SUMMARY, codes, kernel, nsys
from traceanalyzer import analyze
from traceanalyzer.errors import InputError
from traceanalyzer.readers import ReadOptions, load
from traceanalyzer.readers.ncu.join import with_counters
from traceanalyzer.trace import Gpu

FORMS = {
    "raw-csv": reports.raw_csv,
    "details-csv": reports.details_csv,
    "raw-text": reports.raw_text,
    "details-text": reports.details_text,
    "old-details-text": partial(reports.details_text, old=True),
}
LOCALES = {"english": {}, "swedish": {"group": " ", "decimal": ","}, "german": {"group": ".", "decimal": ","}}


@pytest.fixture
def read(tmp_path):
    return lambda text: load(saved(tmp_path, text))


def only(trace):
    ((_, counters),) = trace.kernel_counters.items()
    return counters


@pytest.mark.parametrize("locale", LOCALES)
@pytest.mark.parametrize("form", FORMS)
def test_every_form_and_locale_gives_the_same_numbers(read, form, locale):
    trace = read(FORMS[form](Measured(STRIDED | {"us": 1000.5}), Measured(STRIDED | {"us": 2999.5}), **LOCALES[locale]))
    ops, counters = trace.ops, only(trace)
    assert (list(ops.names), ops.count[0], ops.duration[0]) == ([NAME], 2, 4_000_000)
    assert (ops.min_ns[0], ops.max_ns[0], ops.blocks[0], ops.threads[0]) == (1_000_500, 2_999_500, 8192, 256)
    assert (counters.memory, counters.dram, counters.dram_bytes_per_s) == (0.9, 0.18, 270e9)
    assert (counters.cycles, counters.excess_sectors, counters.excess_wavefronts) == (1_200_000, 30_000_000, 0)
    assert trace.is_kernel_report and not trace.notices


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("prefix", ["> ", "2025-03-01T10:00:07Z ", " 0: "])
def test_a_prefix_on_each_line_and_lost_alignment_change_nothing(read, form, prefix):
    text = FORMS[form](Measured(STRIDED))
    pasted = "".join(f"{prefix}{' '.join(line.split())}\r\n" for line in text.splitlines())
    assert read(pasted).kernel_counters == read(text).kernel_counters


@pytest.mark.parametrize("form", ["raw-csv", "details-csv"])
@pytest.mark.parametrize("delimiter", [";", "\t"])
@pytest.mark.parametrize("quoting", [csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
def test_as_a_spreadsheet_saves_it(read, form, delimiter, quoting):
    text, resaved = FORMS[form](Measured(STRIDED)), io.StringIO()
    csv.writer(resaved, delimiter=delimiter, quoting=quoting).writerows(csv.reader(text.splitlines()))
    assert read(resaved.getvalue()).kernel_counters == read(text).kernel_counters


def test_a_launch_whose_heading_is_lost_is_marked(read):
    lost = Measured({"us": 5}, name="lost()")
    trace = read(reports.details_text(Measured({"spills": None}), lost).replace(reports.heading(lost), ""))
    assert (only(trace).spills, [notice.lossy for notice in trace.notices]) == (None, [True])


def test_a_paste_without_headings_is_read_as_unnamed_kernels(read):
    before, after = Measured(STRIDED), Measured({"us": 5})
    trace = read(reports.details_text(before, after).replace(reports.heading(before), "Section: GPU Speed Of Light"))
    assert list(trace.ops.names) == ["[unnamed kernel 1]", "[unnamed kernel 2]"] and codes(trace) == ["unnamed-kernels"]
    assert next(iter(trace.kernel_counters.values())) == only(read(reports.details_text(before)))
    assert "regex:" not in analyze(trace).to_markdown()


@pytest.mark.parametrize(
    ("saved_as", "capability"), [("8", (8, 0)), ("8.60E+00", (8, 6)), ("1.2e1", (12, 0)), ("8e99", None)]
)
def test_a_compute_capability_as_a_spreadsheet_saves_it(read, saved_as, capability):
    assert (
        read(reports.details_csv(Measured(capability=saved_as))).capture.gpus.get(0, Gpu("")).compute_capability
        == capability
    )


@pytest.mark.parametrize("form", [reports.details_text, reports.details_csv])
def test_a_label_may_be_followed_by_its_metrics_name(read, form):
    text = form(Measured(STRIDED))
    assert only(read(text.replace("Duration", "Duration (gpu__time_duration.sum)"))) == only(read(text))


def test_shares_are_averaged_over_time_and_amounts_over_launches(read):
    counters = only(read(reports.raw_csv(Measured({"dram": 80}), Measured({"us": 3000, "dram": 40, "spills": 10}))))
    assert (counters.dram, counters.spills, counters.duration_ns) == (0.5, 5, 2e6)


def test_a_summary_of_invocations(read):
    trace = read(
        "  k(int) (8, 1, 1)x(64, 1, 1), Device 0, CC 8.6, Invocations 12\n    Section: GPU Speed Of Light Throughput\n"
        "    Duration ms 1.00 4.00 2.50\n    Total DRAM Elapsed Cycles cycle 9.00 9.00 9.00\n    ----- -----\n"
    )
    assert [int(column[0]) for column in (trace.ops.count, trace.ops.end, trace.ops.max_ns)] == [
        12,
        30_000_000,
        4_000_000,
    ]
    assert only(trace).cycles is None


def test_an_imported_old_report_gives_its_grid_in_threads(read):
    launch = Measured({"grid": 8192}, shape=FULL._replace(grid=(4096 * 32, 2 * 8, 1)))
    assert list(read(reports.details_text(launch)).ops.launch_shapes) == [FULL]


def test_a_gpus_name_may_wrap(read):
    text = reports.raw_text(Measured({"gpu": "NVIDIA GeForce RTX\n      4090"}))
    assert read(text).capture.gpus[0].name == "NVIDIA GeForce RTX 4090"


def test_without_advice_a_details_page_says_nothing_of_waste(read):
    text = reports.details_text(Measured(STRIDED))
    assert only(read(text[: text.index("    OPT")])).excess_sectors is None


def test_a_failed_launch_among_others_is_left_out_and_marked(read):
    trace = read(reports.details_text(Measured(), Measured({"us": "(!) nan"}, name="render()")))
    assert (list(trace.ops.names), [notice.lossy for notice in trace.notices]) == ([NAME], [True])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (reports.details_text(Measured({"us": "(!) nan"})), "launch or the profiler failed"),
        (reports.raw_csv(Measured({"us": None})), "has no durations"),
        ("==PROF== Connected to process 1\n==ERROR== ERR_NVGPUCTRPERM - no permission\n", "no permission to read"),
        ("==PROF== Connected to process 1\n==PROF== Report: /a/b.ncu-rep\n", "Give the .ncu-rep file"),
        ("==WARNING== No kernels were profiled.\n", "none matched its filter"),
    ],
    ids=["failed", "no-duration", "no-permission", "log", "no-kernels"],
)
def test_output_that_measured_nothing_is_refused_with_the_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize("form", FORMS)
def test_a_file_cut_anywhere_never_gives_a_wrong_number(read, form):
    text = FORMS[form](Measured(STRIDED))
    whole, marked = only(read(text)), 0
    for length in random.Random(0).sample(range(1, len(text)), 60):
        try:
            trace = read(text[:length])
        except InputError:
            marked += 1
            continue
        marked += "truncated" in codes(trace)
        for key in ("duration_ns", "cycles", "dram", "instructions", "excess_sectors"):
            assert getattr(only(trace), key) in (None, getattr(whole, key)), (key, text[:length][-80:])
    assert marked > 30


def test_a_log_that_also_has_timings_of_the_job_is_read_for_those(read):
    assert not read(reports.details_text(Measured()) + KERNEL_SUMMARY.decode()).is_kernel_report


# ---- The join


@pytest.mark.parametrize(
    "reported", ["void app::stencil<float, 3>(const float *)", "void stencil<float, (int)3>(T1 *)", "stencil"]
)
def test_counters_go_to_the_launches_of_their_name_and_shape(read, reported):
    name, smaller = "void app::stencil<float, (int)3>(const T1 *)", FULL._replace(grid=(64, 2, 1))
    trace = timeline((name, FULL, 100), (name, smaller, 10), ("other()", FULL, 10))
    joined = with_counters(trace, read(reports.raw_csv(Measured(name=reported))))
    assert (list(joined.kernel_counters), joined.ops, joined.notices) == ([(name, FULL)], trace.ops, ())


@pytest.mark.parametrize(
    ("launch", "reason"),
    [
        (Measured({"gpu": "Tesla T4"}), r"another GPU \(Tesla T4, not NVIDIA A100"),
        (Measured({"gpu": None}, capability="8.6"), "compute capability 8.6, not 8.0"),
        (Measured({"gpu": None, "sms": 56}), "56 SMs, not 108"),
        (Measured(name="render(int)"), r"another program \(it never runs render\)"),
        (Measured(name="void stencil<double, 3>(double *)"), "another program"),
        (Measured(shape=FULL._replace(registers=40)), "another build .*40 registers per thread, not 32"),
        (Measured(shape=FULL._replace(block=(16, 16, 1))), "16×16 threads, not 8,192 blocks of 32×8"),
    ],
)
def test_counters_of_something_else_are_refused_with_the_reason(read, launch, reason):
    with pytest.raises(InputError, match=reason):
        with_counters(timeline((NAME, FULL, 100)), read(reports.raw_csv(launch)))


def test_a_bare_name_that_fits_two_template_instances_is_given_to_neither(read):
    trace = timeline((NAME, FULL, 100), (NAME.replace("3", "5"), FULL, 100))
    with pytest.raises(InputError, match="several template instances"):
        with_counters(trace, read(reports.raw_csv(Measured(name="stencil"))))


def test_counters_that_fit_in_part_are_used_and_the_rest_named(read):
    joined = with_counters(timeline((NAME, FULL, 100)), read(reports.raw_csv(Measured(), Measured(name="render()"))))
    assert len(joined.kernel_counters) == 1
    assert "render" in joined.notices[0].text


def test_files_are_joined_in_any_order_and_a_stray_report_in_a_folder_only_warns(tmp_path):
    sides = {"gridX": 4096, "gridY": 2, "blockX": 32, "blockY": 8}
    run = nsys(tmp_path / "run.sqlite", kernel=[kernel(1000, 9000, **sides)])
    counters = saved(tmp_path, reports.details_text(Measured(name="void scale<float>(float*)")))
    for given in ([run, counters], [counters, run], tmp_path, [load(run), counters], [load(counters), run]):
        (row,) = analyze(given).kernels
        assert (row.total_ns, row.launches.limit) == (8000, "memory")
    saved(tmp_path, reports.details_text(Measured(name="render()")))
    assert "unused-counters" in codes(load(tmp_path))
    with pytest.raises(InputError, match="another program"):
        analyze([run, counters])


def test_two_reports_are_no_job(tmp_path):
    files = [saved(tmp_path, reports.raw_csv(Measured()), name) for name in ("a.csv", "b.csv")]
    with pytest.raises(InputError, match="compare two"):
        analyze(files)


def test_a_name_that_nvprof_cut_is_the_same_gpu(read):
    trace = timeline((NAME, FULL, 100), gpu=Gpu("A100-SXM4-4"))
    assert with_counters(trace, read(reports.raw_csv(Measured({"gpu": A100.name})))).kernel_counters


# ---- .ncu-rep


@pytest.fixture
def report(tmp_path):
    (tmp_path / "k.ncu-rep").write_bytes(b"NVR\0\2\0\0\0")
    return tmp_path / "k.ncu-rep"


@pytest.fixture
def fake_ncu(tmp_path, monkeypatch):
    """An ncu that prints one launch, and leaves a mark."""
    (folder := tmp_path / ".bin").mkdir()
    page = saved(folder, reports.raw_csv(Measured()))
    saved(folder, f"#!/bin/sh\n: > {folder}/ran\n{shutil.which('cat')} {page}\n", "ncu").chmod(0o755)
    monkeypatch.setenv("PATH", str(folder))
    return folder / "ran"


def test_a_report_is_converted_only_where_that_is_allowed(report, fake_ncu):
    with pytest.raises(InputError, match=r"switched off.*ncu --import \S*k.ncu-rep --csv"):
        load(report, ReadOptions(convert=False))
    assert not fake_ncu.exists()
    trace = load(report)
    assert (trace.capture.source, list(trace.ops.names)) == ("k.ncu-rep", [NAME])


def test_a_report_beside_its_printed_page_counts_once(report, fake_ncu, tmp_path):
    saved(tmp_path, reports.raw_csv(Measured()), "k.csv")
    assert load(tmp_path).capture.source == "k.csv"


@pytest.mark.skipif(not shutil.which("ncu"), reason="ncu is not on PATH")
def test_a_broken_report_gives_ncus_reason(report):
    with pytest.raises(InputError, match="ncu could not convert it"):
        load(report)
