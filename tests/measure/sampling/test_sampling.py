"""A sampled answer against the full one, on simulated jobs. The threshold is lowered so that the jobs can be short."""

import itertools
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from fixtures import simulator as sim
from fixtures.simulator import MS, US, Cpu, Job, Kernel, Label, Loader, Noise, Outliers, library
from fixtures.simulator.dice import Dice
from fixtures.simulator.scenarios import SCENARIOS, data_parallel, healthy
from fixtures.simulator.scenarios.base import step_ns, training
from fixtures.simulator.server import server
from traceanalyzer import explain
from traceanalyzer.api.analysis import analyze_with
from traceanalyzer.api.sampler import Sampler
from traceanalyzer.measure.loops import tree
from traceanalyzer.measure.loops.cues import Cue
from traceanalyzer.measure.replay import schedule
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.readers.ncu.join import with_counters
from traceanalyzer.settings import Settings
from traceanalyzer.trace import Capture, Ops, build
from traceanalyzer.trace.kernel_counters import KernelCounters
from traceanalyzer.trace.launch_shapes import LaunchShape

LEAST_OPS = 10_000
KERNELS = "CUPTI_ACTIVITY_KIND_KERNEL"


@pytest.fixture(autouse=True)
def replay_of_a_long_trace(monkeypatch):
    """Any trace that is long enough to be sampled is replayed in one run of steps only, even if it is read whole."""
    monkeypatch.setattr(schedule, "_WHOLE_OPS", LEAST_OPS // 10)
    monkeypatch.setattr(schedule, "_SAMPLE_OPS", LEAST_OPS // 20)


def small_training(steps=1500, **changes):
    job = training(Dice("sampled", 1), layers=(2, 2), reads_loss=True).job
    return replace(job, steps=steps, **changes)


def written(folder, job, ranks=1, **options):
    return sim.write_nsys(sim.simulate_ranks(job, ranks, **options), folder / "long.sqlite")


@pytest.fixture(params=["in memory", "from an outline"])
def sampled(request):
    """Analyzes a file with a sample that is drawn in each of the two ways."""
    least_ops = (LEAST_OPS, 10**9) if request.param == "in memory" else (10**9, LEAST_OPS)

    def analyze(path, step=None, at_ns=None, **options):
        settings = Settings.of(**options)
        return analyze_with(path, settings, Sampler(settings.selection, step, at_ns, *least_ops, LEAST_OPS // 5))

    return analyze


@pytest.fixture
def both(sampled):
    """Gives the sampled and the full result."""

    def analyze(path, **options):
        sample, full = sampled(path, **options), analyze_with(path, Settings.of(**options))
        assert len(sample.scope.ops) < 0.7 * len(full.scope.trace.ops)
        return sample, full

    return analyze


def shares(result):
    return {bucket: result.breakdown.get(bucket, 0) / result.steps.mean_ns for bucket in (*buckets.BUSY, *buckets.IDLE)}


def step_times(result):
    """Of each rank, since either of two ranks that are much alike may be the one that is judged."""
    summaries = [rank.steps for rank in result.job.ranks] if result.job else [result.steps]
    return [replace(steps, examined=0, set_apart={}) for steps in summaries]


def assert_agree(sample, full):
    assert sample.verdict.bound == full.verdict.bound
    assert {found.rule for found in sample.findings} == {found.rule for found in full.findings}
    assert not [check for check in sample.checks if check.status == "error"]
    assert shares(sample) == pytest.approx(shares(full), abs=0.01)
    assert {it.kind: it.share for it in sample.phases} == pytest.approx(
        {it.kind: it.share for it in full.phases}, abs=0.01
    )
    assert step_times(sample) == step_times(full)
    savings = {found.rule: found.saving for found in full.findings}
    for found in sample.findings:
        # A replay of so few steps depends on which they are. benchmarks/sampling.py compares savings at full size.
        assert found.saving.low <= savings[found.rule].high
        assert found.saving.high >= savings[found.rule].low


@pytest.fixture(scope="module")
def stalled(tmp_path_factory):
    """A job of which step 1,001 alone waits for as long as 150 steps take."""
    job = small_training()
    stall = Label("collect garbage", (Cpu(150 * step_ns(job)),))
    return written(tmp_path_factory.mktemp("stalled"), replace(job, outliers=Outliers(at=(1000,), extra=(stall,))))


@pytest.mark.parametrize("rule", sorted(SCENARIOS.keys() - {"no-gpu-work"}))
def test_each_problem_is_found_as_in_the_whole_trace(rule, tmp_path, both):
    job = SCENARIOS[rule](0).job
    sample, full = both(written(tmp_path, replace(job, steps=300)))
    assert_agree(sample, full)


def test_totals_and_every_steps_time_are_exact(stalled, both):
    sample, full = both(stalled)
    assert np.array_equal(sample.scope.steps.edges, full.scope.steps.edges)
    assert np.array_equal(sample.scope.steps.number, full.scope.steps.number)
    assert (sample.totals, sample.kernels, sample.copies, sample.calls) == (
        full.totals,
        full.kernels,
        full.copies,
        full.calls,
    )
    ranges = [{row.name: row for row in result.ranges} for result in (sample, full)]
    assert ranges[0].keys() == ranges[1].keys()
    for name, row in ranges[1].items():
        assert (ranges[0][name].calls, ranges[0][name].total_ns) == (row.calls, row.total_ns)
        assert ranges[0][name].gpu_ns == pytest.approx(row.gpu_ns, rel=0.01)
    assert sum(sample.devices[0].ledger.values()) == full.devices[0].span_ns


def test_one_stall_among_many_steps_is_found_and_keeps_its_weight(stalled, both):
    sample, full = both(stalled)
    assert_agree(sample, full)
    assert 0.08 < shares(sample)[buckets.HOST] < 0.1
    assert sample.findings[0].summary == full.findings[0].summary
    assert sample.findings[0].summary.startswith("1 of 1,4")
    assert explain(sample, step="slowest").text == explain(full, step="slowest").text
    idle = [{region.name: region.idle_ns for region in result.regions}["collect garbage"] for result in (sample, full)]
    assert idle[0] == pytest.approx(idle[1], rel=0.01)


def test_the_report_says_that_it_sampled(stalled, both):
    sample, full = both(stalled)
    assert [notice.code for notice in sample.notices] == ["sampled"]
    assert sample.to_dict()["steps"]["examined"] < 0.3 * sample.steps.count
    assert f"A sample of {sample.steps.examined} was examined." in sample.to_markdown()
    assert "Not in the sample" in sample.to_html()
    assert not full.notices
    assert full.steps.examined == full.steps.count


def test_a_short_window_is_read_whole(stalled, sampled, both):
    step_s = sampled(stalled).steps.median_ns / 1e9
    sample, full = both(stalled, window=(300.5 * step_s, 340.5 * step_s))
    assert not sample.notices
    assert sample.breakdown == full.breakdown
    assert np.array_equal(sample.scope.steps.number, full.scope.steps.number)
    assert sample.totals == full.totals


def test_a_long_window_is_sampled_within_itself(stalled, sampled, both):
    step_s = sampled(stalled).steps.median_ns / 1e9
    assert_agree(*both(stalled, window=(600 * step_s, 1500 * step_s)))


def test_a_step_or_moment_that_is_asked_about_is_in_the_sample(stalled, sampled, both):
    sample, full = both(stalled)
    slot = int(np.flatnonzero(~sample.scope.steps.is_read)[40])
    number = int(sample.scope.steps.number[slot])
    assert explain(sampled(stalled, step=number), step=number).breakdown == explain(full, step=number).breakdown
    at_ns = sum(full.scope.steps.bounds(slot)) // 2 - full.scope.measured.origin_ns
    assert explain(sampled(stalled, at_ns=at_ns), at=at_ns / 1e9).text == explain(full, at=at_ns / 1e9).text


@pytest.mark.parametrize("markers", [True, False])
def test_a_loader_whose_workers_take_turns(markers, tmp_path, both):
    job = small_training(markers=markers)
    job = replace(job, loader=Loader(6 * step_ns(job), workers=4), noise=replace(job.noise, loader=0.3))
    sample, full = both(written(tmp_path, job))
    assert full.findings[0].rule == "input-stall"
    assert_agree(sample, full)


def test_evaluation_between_epochs_keeps_its_share(tmp_path, both):
    job = small_training(markers=False)
    forward = tuple(Kernel(library.elementwise(f"Evaluate{layer}"), 400 * US) for layer in range(5))
    evaluation = (Cpu(20 * MS), *[Label("validate", (*forward, Kernel(library.LOSS, 5 * US), sim.item()))] * 40)
    sample, full = both(written(tmp_path, replace(job, outliers=Outliers(at=(299, 599, 899, 1199), extra=evaluation))))
    assert {"train", "eval"} <= {phase.kind for phase in full.phases}
    assert_agree(sample, full)


def test_a_servers_prefills_and_tokens_keep_their_shares(tmp_path, both):
    sample, full = both(written(tmp_path, replace(server(), steps=80)))
    assert_agree(sample, full)
    assert sample.phases[0].tokens_per_s == pytest.approx(full.phases[0].tokens_per_s)


def test_the_late_rank_of_a_job_in_one_file_is_named(tmp_path, both):
    sample, full = both(written(tmp_path, replace(data_parallel(0), steps=300), 3, straggler=sim.Straggler(1)))
    assert_agree(sample, full)
    assert sample.to_dict()["job"]["straggler"]["rank"] == full.to_dict()["job"]["straggler"]["rank"] == 1


def test_a_host_that_is_far_ahead_loses_no_launches(tmp_path, both):
    step = tuple(Kernel(library.elementwise(f"Stage{stage}"), 300 * US) for stage in range(12))
    sample, full = both(written(tmp_path, Job(step, steps=3000, noise=Noise(kernel=0.01))))
    assert [notice.code for notice in sample.notices] == ["sampled"]
    assert_agree(sample, full)


def test_a_trace_with_no_loop_is_read_whole(tmp_path, sampled):
    dice = Dice("no loop")
    work = tuple(Kernel(library.elementwise(f"Op{dice.integer(0, 1500)}"), 20 * US) for _ in range(LEAST_OPS + 1))
    assert sampled(written(tmp_path, Job(work, steps=1, markers=False))).scope.steps.stand_in is None


def test_a_short_trace_is_read_whole(tmp_path, sampled):
    assert sampled(written(tmp_path, healthy(0))).scope.steps.stand_in is None


def changed(path, folder, *statements):
    """Returns a copy of an export on which these statements were run."""
    copy = shutil.copy(path, folder / "changed.sqlite")
    with closing(sqlite3.connect(copy)) as db:
        db.executescript(";".join(statements))
    return copy


def evidence(result, rule):
    found = [it for finding in result.findings for it in (finding, *finding.related)]
    return next(it.evidence for it in found if it.rule == rule)


@pytest.fixture(scope="module")
def with_rare_kernel(tmp_path_factory):
    """A job of which six steps run a further kernel, for as long as three steps take."""
    job = small_training()
    rare = Label("rare", (Kernel("rare_kernel", 3 * step_ns(job)),))
    outliers = Outliers(at=tuple(range(100, 1500, 250)), extra=(rare,))
    return written(tmp_path_factory.mktemp("rare"), replace(job, outliers=outliers))


def test_a_rare_kernel_keeps_its_weight_when_it_is_explained(with_rare_kernel, both):
    sample, full = both(with_rare_kernel)
    for question in ({"kernel": "rare_kernel"}, {"region": "rare"}):
        ours, theirs = (explain(result, **question) for result in (sample, full))
        assert ours.span_ns == pytest.approx(theirs.span_ns, rel=0.02)
        assert ours.kernels[0].calls == pytest.approx(theirs.kernels[0].calls, rel=0.02)
        assert "GPU is idle" not in ours.text
    calls = [{region.name: region.calls for region in result.regions}["rare"] for result in (sample, full)]
    assert calls[0] == pytest.approx(calls[1], rel=0.02)


def test_counters_fit_a_kernel_that_the_sample_lacks(stalled, tmp_path, sampled):
    path = changed(
        stalled,
        tmp_path,
        "INSERT INTO StringIds VALUES (900001, 'once')",
        f"UPDATE {KERNELS} SET demangledName = 900001 WHERE rowid = 5000",
    )
    trace = sampled(path).scope.trace
    ops = Ops.of(["once"], name=[0], end=1000)
    report = replace(
        build.summary(Capture("report", "test"), ops), kernel_counters={("once", LaunchShape()): KernelCounters(1000)}
    )
    assert not trace.sample or "once" not in trace.ops.names
    assert [name for name, _ in with_counters(trace, report).kernel_counters] == ["once"]


def test_pauses_in_some_steps_are_counted_and_priced_as_in_the_whole_trace(tmp_path, both):
    job = small_training()
    outliers = Outliers(chance=0.3, extra=(Label("log", (Cpu(step_ns(job)),)),))
    sample, full = both(written(tmp_path, replace(job, outliers=outliers)))
    assert_agree(sample, full)
    assert sample.findings[0].saving.high == pytest.approx(full.findings[0].saving.high, abs=0.01)
    assert evidence(sample, "host-stall")["Pauses"] == evidence(full, "host-stall")["Pauses"]


def test_rare_compilations_are_all_counted(tmp_path, both):
    compiling = (sim.Sync(), Cpu(300 * MS), sim.Call("cuModuleLoadData", 2 * MS))
    sample, full = both(
        written(tmp_path, small_training(outliers=Outliers(tuple(range(50, 1500, 70)), extra=compiling)))
    )
    assert_agree(sample, full)
    assert evidence(sample, "recompilation")["Compiling"].startswith("21 times")


def test_a_stall_does_not_drag_down_the_gpus_counters(stalled, tmp_path, both):
    path = changed(
        stalled,
        tmp_path,
        "CREATE TABLE TARGET_INFO_GPU_METRICS AS SELECT 0 typeId, 0 metricId, 'SMs Active' metricName",
        f"CREATE TABLE GPU_METRICS AS SELECT min(start) / {MS} * {MS} timestamp, 0 typeId, 0 metricId, 100 value"
        f" FROM {KERNELS} GROUP BY start / {MS}",
        f"WITH RECURSIVE tick(at) AS (SELECT min(timestamp) FROM GPU_METRICS UNION ALL SELECT at + {MS} FROM tick"
        f" WHERE at < (SELECT max(start) FROM {KERNELS})) INSERT INTO GPU_METRICS SELECT at, 0, 0, 0 FROM tick"
        " WHERE at NOT IN (SELECT timestamp FROM GPU_METRICS)",
    )
    sample, full = both(path)
    assert sample.scope.counters.sm_active == pytest.approx(full.scope.counters.sm_active, abs=0.02)


def test_a_threads_state_is_known_across_the_steps_that_are_left_out(stalled, tmp_path, both):
    events = f"SELECT start, 7 globalTid, rowid / 500 % 2 isSchedIn, 0 cpu FROM {KERNELS} WHERE rowid % 500 = 1"
    sample, full = both(changed(stalled, tmp_path, f"CREATE TABLE SCHED_EVENTS AS {events}"))
    assert len(sample.scope.trace.thread_states) == len(full.scope.trace.thread_states) > 50


@pytest.mark.parametrize(
    "damage",
    [
        "SET start = 0, end = 0 WHERE rowid % 200 = 7",
        "SET start = 0 WHERE rowid = 5007",
        "SET end = start - 1 WHERE rowid = 5007",
        "SET start = start + 1e16, end = end + 1e16 WHERE rowid = 5007",
        f"SET end = end + {300 * MS} WHERE rowid = 5007",
    ],
)
def test_impossible_times_give_the_same_totals_and_warning(damage, stalled, tmp_path, both):
    sample, full = both(changed(stalled, tmp_path, f"UPDATE {KERNELS} {damage}"))
    assert sample.totals == full.totals
    assert sample.notices[0].text.startswith(full.notices[0].text)
    assert sample.notices[0].lossy == full.notices[0].lossy


def test_lost_records_are_neither_replayed_nor_held_against_too_few_launches(stalled, tmp_path, both):
    sample, full = both(changed(stalled, tmp_path, f"DELETE FROM {KERNELS} WHERE rowid BETWEEN 5000 AND 8000"))
    steps = sample.scope.steps
    assert steps.judged[schedule.sample(steps, len(sample.scope.ops))].all()
    text = sample.notices[0].text
    assert text == full.notices[0].text or text.endswith("These figures are the sample's.")


@pytest.mark.parametrize(
    ("new_id", "is_mostly_lost"),
    [("correlationId + correlationId / 3000 * 100000", True), ("correlationId * 300", False)],
    ids=["whole buffers are missing", "calls that are not traced use up ids"],
)
def test_a_file_that_lost_nearly_all_records_gets_no_verdict(new_id, is_mostly_lost, stalled, tmp_path, sampled):
    tables = (KERNELS, *(f"CUPTI_ACTIVITY_KIND_{it}" for it in ("RUNTIME", "MEMCPY", "SYNCHRONIZATION")))
    renumber = [f"UPDATE {table} SET correlationId = {new_id}" for table in tables]
    result = sampled(changed(stalled, tmp_path, *renumber, f"DELETE FROM {KERNELS} WHERE rowid % 20000 < 500"))
    assert "lost-kernels" in [notice.code for notice in result.notices]
    assert ("mostly-lost" in [notice.code for notice in result.notices]) == is_mostly_lost
    assert (result.verdict.bound == "unknown") == is_mostly_lost


def test_steps_begin_where_the_first_sample_began_them(tmp_path, both, monkeypatch):
    """Two kernels can be equally good beginnings of a step. Here only the first sample chooses as the whole does."""
    search, shifts = tree._search, itertools.chain([5, 0], itertools.count(1))

    def undecided(sequence, markers, is_first):
        best = search(sequence, markers, is_first)
        if not (is_first and len(sequence.lane.unread) and (shift := next(shifts))):
            return best
        first = best.loop.first[:-1] + shift
        return next(tree._scored(sequence, [Cue(lambda it: it.rows[first])]))

    monkeypatch.setattr(tree, "_search", undecided)
    sample, full = both(written(tmp_path, small_training(markers=False)))
    assert np.array_equal(sample.scope.steps.edges, full.scope.steps.edges)
    assert_agree(sample, full)


def test_rare_small_grids_are_found_though_their_steps_weigh_little(tmp_path, both):
    job = small_training()
    lone = Kernel("lone_block", 40 * step_ns(job), blocks=1)
    sample, full = both(written(tmp_path, replace(job, outliers=Outliers(at=(300, 700, 1100), extra=(lone,)))))
    ours, theirs = (next(it for it in result.checks if it.rule == "small-grids") for result in (sample, full))
    assert (ours.status, ours.reason) == (theirs.status, theirs.reason)


def test_stray_work_on_another_gpu_does_not_keep_the_file_from_being_sampled(stalled, tmp_path, both):
    strays = f"UPDATE {KERNELS} SET deviceId = 1 WHERE rowid IN (1, (SELECT max(rowid) FROM {KERNELS}))"
    sample, full = both(changed(stalled, tmp_path, strays))
    assert_agree(sample, full)
    assert [device.busy_ns for device in sample.devices][1:] == [device.busy_ns for device in full.devices][1:] != []
    assert buckets.LAUNCHING not in sample.devices[1].ledger or sample.devices[1].ledger == full.devices[1].ledger


def test_a_minor_loop_is_no_phase_though_it_is_much_of_the_sample(tmp_path, both):
    job = small_training(markers=False)
    metrics = tuple(Kernel(library.elementwise(f"Metric{part}"), step_ns(job) / 10) for part in range(4)) * 50
    sample, full = both(written(tmp_path, replace(job, outliers=Outliers(at=(700,), extra=metrics))))
    assert "loop" not in {phase.kind for phase in full.phases}
    assert_agree(sample, full)


def test_a_measurement_without_weights_takes_few_of_the_steps_that_stand_only_for_themselves(stalled, both):
    steps = both(stalled)[0].scope.steps
    assert steps.duration[steps.examined].mean() > 1.5 * steps.mean_ns
    assert not steps.representative[steps.slowest]
    assert steps.representative.sum() > 0.6 * steps.examined_count
