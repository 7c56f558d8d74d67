"""What is kept of a Result: its files, and the few facts that a table shows."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from msgspec.structs import replace

from traceanalyzer.api.comparison import Comparison, comparison_of
from traceanalyzer.api.result import Result
from traceanalyzer.engine.checks import Finding
from traceanalyzer.gate.baseline.digest import Private
from traceanalyzer.gate.baseline.reduce import digest_of
from traceanalyzer.gate.baseline.store import Baseline
from traceanalyzer.names import framework_title
from traceanalyzer.render.html.headline import headline
from traceanalyzer.render.html.page import with_way_back
from traceanalyzer.render.json_text import to_json
from traceanalyzer.render.privacy import clean, keeping, scrub_json
from traceanalyzer.review.store import DATA, DIGEST, INDEX, PAGE, REPLY
from traceanalyzer.wording import phrases as words

_MAX_LABEL_LENGTH = 120


def rendered(result: Result) -> dict[str, str]:
    """By file ending. The page lies two folders below the list, in the store and on the server alike."""
    with keeping([result.capture.own_name]):
        data = scrub_json(to_json(result.to_dict()))
    return {
        PAGE: with_way_back(result.to_html(), f"../../{INDEX}"),
        REPLY: result.to_markdown(),
        DATA: data,
        DIGEST: scrub_json(Baseline((digest_of(result.diagnosis),)).to_json()),
    }


def diagnosis(result: Result) -> dict[str, Any]:
    """As JSON has it; see docs/json.md."""
    verdict = result.verdict
    return {
        "gpu": result.gpu and clean(result.gpu, _MAX_LABEL_LENGTH),
        "framework": framework_title(result.framework),
        "ranks": len(result.job.ranks) if result.job else None,
        "verdict": {
            "bound": verdict.bound,
            "label": headline(result).bound,
            "text": clean(verdict.text),
        },
        "unit": result.unit,
        "findings": [_finding(finding) for finding in result.findings],
        "warnings": [clean(notice.text) for notice in result.notices if notice.limits_trust],
    }


def _finding(finding: Finding) -> dict[str, Any]:
    saving = finding.saving
    return {
        "rule": finding.rule,
        "title": clean(finding.title, _MAX_LABEL_LENGTH),
        "severity": finding.severity,
        "expected": float(saving.expected),
        "saving": [float(saving.low), float(saving.high)],
        "saving_text": words.gain(saving) if saving.high_ns else None,
    }


def compare_saved(baseline: tuple[str, Path], candidate: tuple[str, Path]) -> Comparison:
    """Each side is a name and a digest's file."""
    before, after = (
        [replace(run, private=Private(name)) for run in Baseline.load(path).runs]
        for name, path in (baseline, candidate)
    )
    return comparison_of(before, after)
