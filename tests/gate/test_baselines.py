import copy
import gc
import json
import weakref
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

import traceanalyzer
from fixtures.simulator import MS, US, Kernel, Noise
from fixtures.simulator.job import Slowdown
from tests.gate.jobs import GEMM, STEP, adds_up, changed, summary, trace
from tests.gate.phased_jobs import serving, training
from traceanalyzer import Baseline, InputError, baseline, compare
from traceanalyzer.api import gate as api
from traceanalyzer.gate.baseline.store import is_baseline
from traceanalyzer.trace import Notice

VERSION_1 = Path(__file__).with_name("baseline-v1.json")  # never remade: later releases must open it as it is
VERSION_2 = VERSION_1.with_name("baseline-v2.json")  # likewise; of `serving()`
VERSION_3 = VERSION_1.with_name("baseline-v3.json")  # likewise; of `serving()`


def without_labels(found):
    sides = {side: replace(getattr(found, side), labels=()) for side in ("baseline", "candidate")}
    return replace(found, **sides, _own_names=())


@pytest.mark.parametrize("runs", [1, 3])
def test_a_file_gives_the_same_comparison_as_its_traces_on_either_side(tmp_path, runs):
    before = [trace(seed=seed) for seed in range(runs)]
    after = trace(changed(GEMM, ns=4 * MS), seed=9)
    made = baseline(before)
    saved = made.save(tmp_path / "any-name")
    assert Baseline.load(saved) == made
    assert without_labels(compare(saved, after)) == without_labels(compare(before, after))
    assert without_labels(compare(after, saved)) == without_labels(compare(after, before))


def test_a_baseline_of_version_1_still_opens(fixtures):
    found = compare(VERSION_1, fixtures / "synthetic-upgrade-after.sqlite", threshold=1)
    assert (found.verdict, found.change) == ("regression", pytest.approx(0.021, abs=0.002))
    assert (found.causes[0].category, found.causes[0].kind) == ("conv", "replaced")
    assert "TF_AUTOTUNE_THRESHOLD" in [difference.name for difference in found.environment]


@pytest.mark.parametrize("stored", [VERSION_1, VERSION_2, VERSION_3])
@pytest.mark.parametrize("first_key", ["version", "operations", "runs"])
def test_the_order_of_a_files_keys_does_not_matter(tmp_path, stored, first_key):
    data = json.loads(stored.read_text(encoding="utf-8"))
    keys = sorted(data, key=lambda key: (key != first_key, key == "format"))
    (path := tmp_path / stored.name).write_text(json.dumps({key: data[key] for key in keys}, indent=2))
    assert baseline(path) == Baseline.load(stored)


@pytest.mark.parametrize("stored", [VERSION_2, VERSION_3])
def test_a_baseline_with_phases_still_opens(stored):
    assert compare(stored, serving()).passed
    found = compare(stored, serving(batches=(16, 16, 8), decode=1.25, seed=2))
    assert (found.verdict, found.phase, found.change) == ("regression", "decode", pytest.approx(0.21, abs=0.01))


@pytest.mark.parametrize("job", [serving, partial(training, validation=10, checkpoint=20_000)])
def test_a_file_holds_all_phases(job):
    made = baseline(job())
    assert len(made.runs[0].phases) > 2
    assert Baseline.from_json(made.to_json()) == made


def as_version_1(recorded):
    """The file that release 0.1.0 would have written, had it found the same steps."""
    data = json.loads(baseline(recorded).to_json())
    (run,) = data["runs"]
    main = run.pop("phases")[0]
    del run["known_rules"], run["recorded"]
    run["checked"], run["findings"] = [rule for rule in run["checked"] if rule != "drift"], {}
    run["steps"] = main["steps"] | {"other_ns": 0, "interruptions": 0}
    run["work"] = {
        key: {"whole": whole[:4], "steady": main["work"].get(key, [0] * 4)[:4], "places": "0"}
        for key, whole in run.pop("totals").items()
    }
    return Baseline.from_json(json.dumps(data | {"version": 1}))


def test_version_1_is_judged_on_the_phase_that_it_holds():
    old = as_version_1(serving(tokens=60))  # of decoding
    same, slower = (compare(old, serving(tokens=60, decode=factor, seed=2)) for factor in (1, 1.25))
    assert (same.passed, same.change, slower.verdict) == (True, pytest.approx(0, abs=0.01), "regression")
    assert any("version 1" in warning for warning in same.warnings)


def test_version_1_does_not_pass_new_work_between_the_steps():
    assert not compare(as_version_1(training(48)), training(48, validation=10, seed=2)).passed


def test_a_rule_that_came_after_version_1_is_not_new_to_it():
    drifting = trace(seed=2, steps=40, slowdown=Slowdown(1.5))
    assert "drift" in [finding.rule for finding in compare(trace(steps=40), drifting).findings]
    assert "drift" not in [finding.rule for finding in compare(as_version_1(trace(steps=40)), drifting).findings]


def test_an_earlier_release_that_found_other_steps_neither_cries_wolf_nor_hides_a_slowdown():
    slower = changed(GEMM, ns=4 * MS)
    old = as_version_1(trace(STEP * 2 + STEP[:2], steps=10))
    assert compare(old, trace(STEP * 2 + STEP[:2], steps=10, markers=False)).change == 0
    for step, verdict in ((STEP, "within-limit"), (slower, "regression")):
        assert compare(as_version_1(trace(STEP * 4, steps=10)), trace(step, seed=2, steps=40)).verdict == verdict


def test_a_baseline_applies_its_selection(tmp_path):
    def slowing(seed):
        return trace(seed=seed, steps=40, slowdown=Slowdown(3, onset=20))

    saved = baseline(slowing(1), window="0.3:").save(tmp_path / "late.json")
    assert compare(saved, slowing(2)).change == pytest.approx(0, abs=0.005)
    assert "--window 0.3:" in compare(saved, slowing(2), window="0.4:").warnings[0]
    whole = compare(saved, baseline(slowing(2)))
    assert (whole.exit_code, whole.change) == (3, None)
    assert "covers only a time window of its trace" in whole.text
    with pytest.raises(InputError, match="The baseline was made with --window"):
        compare(saved, trace(steps=5))


def test_it_keeps_its_label_and_time():
    made = Baseline.from_json(baseline(trace(), label="3f2a1c9", recorded="2025-03-01T02:00+01:00").to_json())
    for run in (*made.runs, *baseline(made).runs):
        assert (run.label, run.recorded.isoformat()) == ("3f2a1c9", "2025-03-01T01:00:00+00:00")
    with pytest.raises(InputError, match="is not a date"):
        baseline(made, recorded="last night")


def test_it_is_small_and_has_a_line_for_each_kernel(fixtures):
    made = baseline(fixtures / "synthetic-fp16-conversions.sqlite")
    text = made.to_json()
    assert len(text) < 30_000
    assert sum('"base_name"' in line for line in text.splitlines()) == len(made.runs[0].totals)
    assert Baseline.from_json(text).to_json() == text


def test_many_steps_and_many_kernels_stay_bounded():
    long = baseline(trace((Kernel("a", 50 * US), Kernel("b", 70 * US)), steps=3000, noise=Noise(step=0.02)))
    assert len(long.to_json()) < 12_000
    assert Baseline.from_json(long.to_json()) == long

    def wide(order):
        return summary({f"kernel_{n}_{'x' * 900}<int>()": (10, 100 + (n * order) % 7) for n in range(3000)})

    assert len(baseline(wide(1)).to_json()) < 600_000
    found = compare(wide(1), wide(2), force=True)
    assert {cause.kind for cause in found.causes}.isdisjoint({"added", "removed", "replaced"})
    assert adds_up(found)


def test_it_holds_no_path_host_or_unlisted_variable():
    step = (*STEP, Kernel("void run<(lambda at /home/alice/model/net.cu:12:3)>()", MS))
    recorded = trace(step, step_name="/home/alice/train.py step", environment=(("HF_TOKEN", "hunter2"),))
    recorded = replace(
        recorded,
        capture=replace(recorded.capture, source="gpu-node-7_1234.1700000000000.pt.trace.json"),
        notices=(Notice("lost-events", "In gpu-node-7.sqlite: records were lost.", lossy=True),),
    )
    text = baseline(recorded).to_json()
    assert not [word for word in ("alice", "/home", "hunter2", "HF_TOKEN", "gpu-node") if word in text]
    assert "net.cu" in text
    assert "lost-events" in compare(Baseline.from_json(text), trace(step)).text


def test_a_variable_added_by_hand_is_dropped():
    data = json.loads(baseline(trace()).to_json())
    data["runs"][0]["variables"] = {"HF_TOKEN": "hunter2"}
    assert compare(Baseline.from_json(json.dumps(data)), trace(seed=2)).environment == ()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_it_survives_formatters_and_windows(tmp_path, encoding):
    text = json.dumps(json.loads(VERSION_1.read_text()), sort_keys=True, indent=4).replace("\n", "\r\n")
    (tmp_path / "b.json").write_bytes(text.encode(encoding))
    assert is_baseline(tmp_path / "b.json")
    assert Baseline.load(tmp_path / "b.json") == Baseline.load(VERSION_1)


def drop_a_kernel(text):
    data = json.loads(text)
    work = data["runs"][0]["work"]
    del work[max(work, key=lambda key: work[key]["steady"][1])]
    return json.dumps(data)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: len(text) // 2], "not valid JSON"),
        (lambda text: text.replace('"version": 1', '"version": 4'), "version 4.*Upgrade"),
        (lambda text: text.replace('"version": 1', '"version": "1"'), "`version` is not a valid number"),
        (lambda text: text.replace('"runs": [', '<<<<<<< HEAD\n"runs": ['), "merge conflict"),
        (lambda text: text.replace('"count": ', '"count": -'), r"runs\[0\].phases\[0\]"),
        (drop_a_kernel, "add up"),
    ],
)
def test_a_damaged_file_is_refused_with_its_name(tmp_path, damage, message):
    (tmp_path / "b.json").write_text(damage(VERSION_1.read_text()))
    with pytest.raises(InputError, match=message) as raised:
        compare(tmp_path / "b.json", trace())
    assert raised.value.source.endswith("b.json")


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        most = 2 if path[-1:] in (("work",), ("totals",), ("places",), ("operations",)) else 20
        for key in list(value)[:most] if isinstance(value, dict) else range(min(len(value), 3)):
            yield from places(value[key], (*path, key))


@pytest.mark.parametrize("stored", [VERSION_2, VERSION_3])
def test_any_wrong_value_is_refused_or_harmless(stored):
    sound, other, refused = json.loads(stored.read_text()), baseline(serving(tokens=3, seed=2)), 0
    config = traceanalyzer.Config(gate={"max_idle_percent": 9, "budgets": [{"category": "conv", "threshold": 1}]})
    for *parents, last in filter(None, places(sound)):
        for wrong in (None, 0, 2**70, float("nan"), "\ud800", [], {}):
            holder = data = copy.deepcopy(sound)
            for key in parents:
                holder = holder[key]
            holder[last] = wrong
            try:
                loaded = Baseline.from_json(json.dumps(data))
            except InputError:
                refused += 1
            else:
                json.dumps(
                    compare(loaded, other, config=config).to_dict(), allow_nan=False, ensure_ascii=False
                ).encode()
    assert refused > 400


def test_one_trace_is_in_memory_at_a_time(fixtures, monkeypatch):
    traces, analyze_with = [], api.analyze_with

    def watched(run, settings):
        assert all(earlier() is None for earlier in traces)
        result = analyze_with(run, settings)
        traces.append(weakref.ref(result.scope.trace))
        return result

    monkeypatch.setattr(api, "analyze_with", watched)
    gc.disable()
    try:
        compare([fixtures / "synthetic-healthy.sqlite"] * 2, fixtures / "synthetic-healthy.sqlite")
    finally:
        gc.enable()
    assert len(traces) == 3
