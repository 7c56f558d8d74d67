import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.handmade import SGEMM, check, reported, summary
from tests.kernel_reports import FULL, NAME, STRIDED, Measured, raw_csv, saved, timeline
from traceanalyzer import analyze
from traceanalyzer.names import short_name
from traceanalyzer.trace import Gpu
from traceanalyzer.trace.launch_shapes import LaunchShape

WITH_COUNTERS = ("uncoalesced-access", "bank-conflicts", "register-spills", "warp-divergence")
WAITING = {"memory": 10, "dram": 10, "l1": 10, "compute": 30}
CONFLICTS = {"memory": 90, "l1": 90, "dram": 45, "wavefronts": 116_000_000, "ideal_wavefronts": 4_000_000}
MANY_REGISTERS = LaunchShape((1080, 1, 1), (256, 1, 1), 255, 0)
HALF_WARPS = LaunchShape((1024, 1024, 1), (4, 4, 1), 16, 0)


@pytest.fixture
def judged(tmp_path):
    return lambda *args, **more: analyze(saved(tmp_path, raw_csv(Measured(*args, **more))))


def alone(name, shape, length=1000, **more):
    return analyze(timeline((name, shape, length), **more))


def advice(finding):
    return " ".join(f"{one.text} {one.code}" for one in finding.advice)


def test_a_hand_written_product_is_not_promised_the_gain_of_tensor_cores():
    precision = {"mixed-precision", "fp32-fallback"}
    assert precision & reported(alone(SGEMM, FULL)).keys()
    for name in ("mat_mult(float*, float*, float*)", "sgemm_naive(int, const float*, float*)"):
        assert not precision & reported(alone(name, FULL)).keys()


def test_a_kernel_as_brief_as_its_launch_is_not_said_to_wait(judged):
    assert "fewer and larger launches" in judged(WAITING | {"us": 2}).verdict.text
    assert "is limited by latency" in judged(WAITING | {"us": 200}).verdict.text


# ---- From a timeline


def test_half_empty_warps():
    result = alone(NAME, HALF_WARPS)
    finding = reported(result)["low-occupancy"]
    assert "16 threads (4×4)" in finding.summary and "dim3 block(32, 8)" in advice(finding)
    assert finding.saving.expected == pytest.approx(1 - 0.5 / 2**0.5, abs=0.01)  # full warps, and up to twice as many
    row = result.to_dict()["kernels"][0]
    assert (row["occupancy"], row["occupancy_limit"], row["registers"], row["limit"]) == (0.5, "block_size", 16, None)
    assert row["waves"] == pytest.approx(1024**2 / (32 * 108))


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        (NAME, FULL),
        (NAME, FULL._replace(block=(32, 1, 1))),  # half of the warps, which proves nothing
        (NAME, FULL._replace(block=(100, 1, 1))),
        (NAME, HALF_WARPS._replace(grid=(500, 1, 1))),  # all of its threads run at once already
        ("void cub::DeviceScanKernel<int>(int*)", HALF_WARPS),
        ("my_matmul(float*)", MANY_REGISTERS),
    ],
)
def test_shapes_that_prove_nothing(name, shape):
    assert "low-occupancy" not in reported(alone(name, shape))


def test_the_lowest_occupancy_is_flagged_with_no_promise():
    finding = reported(alone(NAME, MANY_REGISTERS))["low-occupancy"]
    assert (
        finding.saving.low == 0
        and "__launch_bounds__(256, 2)" in advice(finding)
        and "128 registers" in advice(finding)
    )


@pytest.mark.parametrize(
    ("name", "shape", "rule", "words"),
    [
        ("flux_33_gpu", HALF_WARPS, "low-occupancy", "vector_length"),
        ("nvkernel_solve_F1L204_2", HALF_WARPS, "low-occupancy", "parallel for"),
        ("flux_33_gpu", FULL._replace(grid=(1, 1, 1)), "small-grids", "acc parallel loop gang vector collapse"),
        ("__omp_offloading_31_1a_main_l9", FULL._replace(grid=(1, 1, 1)), "small-grids", "teams distribute"),
        (SGEMM, FULL._replace(grid=(8, 1, 1)), "small-grids", "batched form"),
    ],
)
def test_advice_is_in_the_terms_of_the_kernels_author(name, shape, rule, words):
    assert words in advice(reported(alone(name, shape))[rule])


def test_a_costly_last_wave():
    finding = reported(alone(NAME, FULL._replace(grid=(950, 1, 1))))["small-grids"]  # a wave is 8 × 108 blocks
    assert "1.10 waves of 864" in finding.summary
    assert finding.saving.high == pytest.approx(0.45, abs=0.02)
    for name, blocks in ((NAME, 1700), (NAME, 8700), (SGEMM, 950)):
        assert "small-grids" not in reported(alone(name, FULL._replace(grid=(blocks, 1, 1))))


def test_a_kernels_row_is_of_the_shape_that_takes_the_most_time():
    (row,) = analyze(timeline((NAME, HALF_WARPS, 10), (NAME, HALF_WARPS, 10), (NAME, FULL, 30))).kernels
    assert row.launches.shape == FULL


def test_the_command_collects_the_kernels_that_matter():
    numba = "cudapy::__main__::relax[abi:v1,cw51cXTLSUwv1sDU](Array<float, (int)1, C, mutable, aligned>)"
    result = analyze(timeline(("tiny()", FULL, 10), (NAME, FULL, 300), (SGEMM, FULL, 200), (numba, FULL, 900)))
    checks = [check(result, rule) for rule in WITH_COUNTERS]
    assert {one.status for one in checks} == {"skipped"}
    words = shlex.split(checks[0].capture)
    assert (words[words.index("-k") + 1], words[words.index("-c") + 1]) == ("regex:relax|stencil", "2")


def test_the_command_skips_to_the_shape_that_matters():
    early = [(NAME, FULL._replace(grid=(1000 + n, 1, 1)), 2) for n in range(30)]
    assert " -s 30 -c 1 " in check(analyze(timeline(*early, (NAME, FULL, 900))), "bank-conflicts").capture


@pytest.mark.skipif(not shutil.which("ncu"), reason="ncu is not on PATH")
def test_ncu_knows_each_option_of_the_command():
    known = subprocess.run(["ncu", "--help"], capture_output=True, text=True, check=True).stdout
    options = re.findall(r"(?<= )-[-\w]+", check(alone(NAME, FULL), "bank-conflicts").capture)
    assert options and all(re.search(rf"(?<![-\w]){option} ", known) for option in options)


@pytest.mark.parametrize("name", [NAME, "void transpose_rows<float>(float*)", SGEMM])
def test_the_verdict_names_a_dominant_kernel_of_any_category(name):
    for trace in (timeline((name, FULL, 900), ("other()", FULL, 100)), summary((name, 9, 900), ("other()", 9, 100))):
        assert analyze(trace).verdict.text.count(short_name(name)) == 1


def test_the_next_step_says_how_to_hand_the_counters_back_until_they_are_there(tmp_path):
    trace = timeline((NAME, FULL, 900))
    step = analyze(trace).verdict.next_step
    assert "--log-file kernels.csv" in step.code and "traceanalyze THIS_TRACE kernels.csv" in step.text
    verdict = analyze([trace, saved(tmp_path, raw_csv(Measured()))]).verdict
    assert (
        "stencil, takes 99.9% of each step, and uses 85% of the DRAM bandwidth" in verdict.text
        and verdict.next_step is None
    )


# ---- From counters


def test_a_report_gives_its_kernels_limit_and_none_of_the_job(judged):
    verdict = judged(STRIDED).verdict
    assert verdict.bound == "unknown" and "caches, which are 90% busy while DRAM is at 18%" in verdict.text
    assert "timeline" in verdict.next_step.text
    assert judged(STRIDED | {"sectors": None}).verdict.next_step.code.startswith("ncu --set full")


def test_a_sound_kernel_passes_every_check(judged):
    result = judged()
    assert not result.findings
    assert {check(result, rule).status for rule in (*WITH_COUNTERS, "low-occupancy", "small-grids")} == {"passed"}
    row = result.to_dict()["kernels"][0]
    assert (row["limit"], row["of_peak"]) == ("memory", 0.85)


def test_what_was_not_measured_is_skipped(judged):
    result = judged(dict.fromkeys(["sectors", "wavefronts", "spills", "threads", "fp64"]))
    assert {check(result, rule).status for rule in (*WITH_COUNTERS, "fp64-math")} == {"skipped"}


@pytest.mark.parametrize(
    ("rule", "changes", "shape", "expected"),
    [
        ("uncoalesced-access", STRIDED, FULL, 0.9 * 0.75),  # the caches' time on waste
        # DRAM moves all of the waste, so it is relieved too.
        ("uncoalesced-access", {"ideal_sectors": 20_000_000}, FULL, 0.85 * 0.5),
        ("bank-conflicts", CONFLICTS, FULL, 1 - 0.45 / 0.9),  # DRAM is the next limit
        ("register-spills", WAITING | {"spills": 9_000_000}, FULL, 4.5e6 * 200 / (90e6 * 40)),
        ("register-spills", WAITING | {"spills": None, "local_loads": 4_500_000}, FULL, 0.25),
        ("warp-divergence", WAITING | {"threads": 8}, FULL, 0.75 / 2),
        ("low-occupancy", WAITING, MANY_REGISTERS, 1 - 0.3 / (1 - 0.7**2)),
        ("small-grids", WAITING, FULL._replace(grid=(216, 1, 1)), 1 - 0.3 / (1 - 0.7**4)),
    ],
)
def test_each_cause_is_found_and_priced(judged, rule, changes, shape, expected):
    found = reported(judged(changes, shape=shape))
    assert list(found) == [rule]
    assert found[rule].saving.expected == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize(
    ("changes", "shape"),
    [
        (CONFLICTS | {"dram": 86}, FULL),
        ({"sectors": 120_000_000}, FULL),  # the caches absorb the waste, and the useful bytes fill DRAM
        (STRIDED | {"memory": 40, "l1": 40, "compute": 75}, FULL),
        ({}, MANY_REGISTERS),
        ({}, HALF_WARPS),
        ({}, FULL._replace(grid=(216, 1, 1))),
        (WAITING | {"spills": 1000}, MANY_REGISTERS),  # too few to matter, but a cap would make them many
    ],
)
def test_a_flaw_that_is_not_the_limit_is_no_finding(judged, changes, shape):
    assert not judged(changes, shape=shape).findings


def test_a_kernel_that_spills_is_not_told_to_use_fewer_registers(judged):
    assert list(reported(judged(WAITING | {"spills": 9_000_000}, shape=MANY_REGISTERS))) == ["register-spills"]


def test_a_small_block_is_not_divergence(judged):
    assert list(reported(judged(WAITING | {"threads": 16}, shape=HALF_WARPS))) == ["low-occupancy"]


def test_a_librarys_kernel_gets_its_limit_and_no_finding(judged):
    result = judged(STRIDED, name="void cub::DeviceScanKernel<int>(int*)")
    assert (result.findings, result.kernels[0].launches.limit) == ((), "memory")


def test_doubles_count_only_where_they_are_slow_and_the_limit(judged):
    doubles = {"gpu": None, "compute": 88, "fp64": 88, "issue": 9, "memory": 5, "dram": 5}
    assert reported(judged(doubles, capability="8.6"))["fp64-math"].saving.high == pytest.approx(0.91, abs=0.005)
    assert not judged(doubles).findings
    assert not judged({"gpu": None, "fp64": 20}, name="void axpy<double>(double*)", capability="8.6").findings


def test_a_fix_is_priced_with_the_timelines_times(tmp_path):
    trace = timeline((NAME, FULL, 400), ("other()", FULL, 598))
    result = analyze([trace, saved(tmp_path, raw_csv(Measured(STRIDED)))])
    finding = reported(result)["uncoalesced-access"]
    assert (finding.saving.method, result.totals) == ("replay", analyze(trace).totals)
    assert finding.saving.expected == pytest.approx(0.4 * 0.9 * 0.75, abs=0.005)


def test_counters_clear_a_small_grid_that_is_at_its_limit(tmp_path):
    few = FULL._replace(grid=(50, 1, 1))
    trace = timeline((NAME, few, 400), gpu=Gpu("", (8, 0), 108))
    assert "small-grids" in reported(analyze(trace))
    assert not analyze([trace, saved(tmp_path, raw_csv(Measured(shape=few)))]).findings


@pytest.mark.parametrize(
    ("before", "after", "rule"),
    [
        ("sobelDouble", "sobelFloat", "fp64-math"),
        ("transposeCoalesced", "transposeNoBankConflicts", "bank-conflicts"),
        ("addConstDouble3", "addConstDouble", None),
    ],
)
def test_nvidias_sample_pairs(before, after, rule):
    ncu = shutil.which("ncu")
    homes = Path(ncu).resolve().parents[:2] if ncu else ()
    found = [path for home in homes for depth in ("", "*/") for path in home.glob(f"{depth}extras/samples/*/*.ncu-rep")]
    samples = {path.stem: path for path in found}
    if before not in samples:
        pytest.skip("Nsight Compute's samples are not installed")
    slow, fast = analyze(samples[before]), analyze(samples[after])
    gain = 1 - fast.totals.kernel_time_ns / slow.totals.kernel_time_ns
    assert not fast.findings and [finding.rule for finding in slow.findings] == [rule] * bool(rule)
    if rule:
        assert slow.findings[0].saving.low <= gain <= slow.findings[0].saving.high
    else:
        assert gain < 0.01 and "gains nothing while DRAM" in check(slow, "uncoalesced-access").reason


def test_a_report_of_single_kernels_rules_out_only_what_is_inside_them(judged):
    inside = {*WITH_COUNTERS, "low-occupancy", "small-grids", "fp64-math", "no-gpu-work"}
    result = judged({})
    assert set(WITH_COUNTERS) <= {one.rule for one in result.checks if one.status == "passed"} <= inside
    for rule in ("exposed-communication", "layout-conversion", "warmup-overhead"):
        assert "single kernels" in check(result, rule).reason and check(result, rule).capture


def test_migrations_are_not_ruled_out_by_a_list_of_kernels_alone(tmp_path):
    listed = saved(tmp_path, "Time (%),Total Time (ns),Instances,Avg (ns),Name\n100.0,5000000,10,500000.0,relax\n")
    assert check(analyze(listed), "unified-memory").status == "skipped"
