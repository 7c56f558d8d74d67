"""Thousands of numbered names give the answers that each would give alone."""

import pickle

import pytest

import traceanalyzer
from tests.handmade import GEMM, RELU, US, Driven
from traceanalyzer.measure.measured import MeasuredTrace
from traceanalyzer.names import forms, marks
from traceanalyzer.names.patterns import load

NAMES = [
    pattern.format(number)
    for number in range(400)
    for pattern in (
        "step {}",
        "aten::conv{}d",
        "AddBackward{}",
        "Torch-Compiled Region: 0/{}",
        "h{}d",
        "ProfilerStep#{}",
        "läyer\ud800{}",
    )
]


def test_names_that_differ_only_in_their_digits_are_one_form():
    examples, of_name = forms.forms_of(NAMES)
    assert len(examples) == 7 * 3
    assert examples[of_name[NAMES.index("step 37")]] == "step 10"


@pytest.mark.parametrize("role", load("range_marks.toml"))
def test_a_mark_is_found_in_the_same_names(role):
    pattern = marks.of_range(role)
    assert marks.found_in(NAMES, pattern).tolist() == [bool(pattern.search(name)) for name in NAMES]


def numbered_job():
    job = Driven()
    for step in range(12):
        first = job.now
        job.feed()
        for layer in range(12):
            for name in (f"block_{layer}", f"aten::conv{layer % 3 + 1}d", f"backward {layer}"):
                began = job.now
                job.launch(GEMM if "conv" in name else RELU, 20 + layer)
                job.range(name, began, job.now)
        job.sync()
        job.range(f"step {step}", first, job.now)
    return job.trace()


def test_grouping_changes_no_report(monkeypatch):
    alone = traceanalyzer.analyze(numbered_job()).to_dict()
    monkeypatch.setattr(forms, "_WORTH_GROUPING", 0)
    assert ["step #", "backward 11"] in [region["path"] for region in alone["regions"]]
    assert traceanalyzer.analyze(numbered_job()).to_dict() == alone


def test_the_table_of_kernels_is_sent_to_another_process_as_plain_rows():
    kernels = MeasuredTrace(numbered_job()).tables.kernels
    sent = pickle.loads(pickle.dumps(kernels))
    assert sent == kernels[:] == [kernels[0], kernels[-1]]
    assert [(row.name, row.calls, row.max_ns) for row in sent] == [(RELU, 288, 31 * US), (GEMM, 144, 31 * US)]
