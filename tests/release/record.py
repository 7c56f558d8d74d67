"""Writes pins/ and stored/ with a release. They are never written with unreleased code.

Copy tests/release into a checkout of the release, and run there: python -m tests.release.record
It lists all that the release has. Add to our pins/ only the new lines that the release's user docs show.
"""

import json
import shutil
import tarfile
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import traceanalyzer
from tests.release import interface, samples
from tests.release.samples import BEFORE, PINS, STORED, SUMMARY
from tests.release.shapes import kind_of
from tests.review.helpers import serving

# Their keys are data, such as buckets or the names of variables.
OPEN_MAPPINGS = {
    *("breakdown", "ledger", "steady_ledger", "set_apart", "evidence"),
    *("versions", "variables", "thresholds", "excess_ns", "causes"),
}
SAVING = dict.fromkeys(("low", "high", "expected", "low_ns", "high_ns", "expected_ns", "method"))
OWN = STORED / traceanalyzer.__version__  # write the head of its traceanalyze.toml first, and its my_rules/


def json_paths(value, path=""):
    if path:
        yield path, kind_of(value)
    if isinstance(value, list):
        for item in value:
            yield from json_paths(item, f"{path}[]")
    elif isinstance(value, dict):
        is_open = path.rpartition(".")[2] in OPEN_MAPPINGS
        for key, item in value.items():
            yield from json_paths(item, f"{path}.{'*' if is_open else key}".lstrip("."))


def attribute_paths(value, data, path=""):
    """The attributes that are keys of `data`, the object's JSON."""
    kind = kind_of(value)
    if path:
        yield path, kind
    if kind == "list" and isinstance(data, list):
        for item, item_data in zip(value, data, strict=False):
            yield from attribute_paths(item, item_data, f"{path}[]")
    elif kind == "mapping":
        yield from ((f"{path}.*", kind_of(item)) for item in value.values())
    elif kind == "object":
        keys = SAVING if path.endswith("saving") else data if isinstance(data, dict) else {}
        for key in keys:
            if hasattr(value, key):
                yield from attribute_paths(getattr(value, key), keys[key], f"{path}.{key}".lstrip("."))


def write_facts(name, lines):
    (PINS / f"{name}.txt").write_text("".join(f"{line}\n" for line in sorted(set(lines))), encoding="utf-8")


def write_shape(name, walks, leave_out=()):
    kinds = defaultdict(set)
    for path, kind in (found for walk in walks for found in walk):
        if not path.startswith(leave_out):
            kinds[path].add(kind)
    write_facts(name, (f"{path}: {' '.join(sorted(seen - {'null'})) or 'null'}" for path, seen in kinds.items()))


def record_shapes():
    results, comparisons = samples.results(), samples.comparisons()
    in_findings = ("findings[]", "next[]")  # findings have pins of their own
    write_shape("report-json", (json_paths(result.to_dict()) for result in results), in_findings)
    write_shape("finding-json", map(json_paths, samples.finding_objects()), ("related[]",))
    write_shape("comparison-json", (json_paths(found.to_dict()) for found in comparisons))
    write_shape("rules-json", [json_paths(samples.printed_json("rules"))])

    def with_python_names(report):
        return report | {"calls": report["api_calls"], "gpu": None, "framework": None}

    walks = (attribute_paths(result, with_python_names(result.to_dict())) for result in results)
    write_shape("result-attributes", walks, in_findings)
    walks = map(attribute_paths, samples.findings(), samples.finding_objects())
    write_shape("finding-attributes", walks, ("related[]",))
    write_shape("comparison-attributes", (attribute_paths(found, found.to_dict()) for found in comparisons))


def record_settings():
    """A settings file with every key, and the default of every threshold."""
    lines = []
    for rule in samples.printed_json("rules")["rules"]:
        lines += [f"\n[rules.{rule['rule']}]", f"enabled = {json.dumps(rule['rule'] != 'fp32-fallback')}"]
        lines += [f"{key} = {value!r}" for key, value in rule["thresholds"].items()]
    path = OWN / "traceanalyze.toml"
    handwritten, mark, _ = path.read_text().partition("# The built-in rules.\n")
    path.write_text(handwritten + mark + "\n".join(lines) + "\n")


def without_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def record_review(folder):
    """One output folder that `review` and then `serve` have used, and the folder that was reviewed."""
    inbox, answers = folder / "inbox", folder / "answers"
    inbox.mkdir()
    shutil.copy(SUMMARY, inbox / "summary.txt")
    shutil.copy(SUMMARY, inbox / "the-same.txt")
    (inbox / "broken.sqlite").write_bytes(BEFORE.read_bytes()[:200])
    (inbox / "notes.txt").write_text("No profile.\n")
    write_shape("review-json", [json_paths(samples.review(inbox, answers))])
    with serving(answers, "--jobs", "1") as server:
        for file in (BEFORE, SUMMARY, inbox / "notes.txt"):
            server.analyzed(file.name, file.read_bytes())
        server.send("empty.txt", b"")
        uploads = server.client.get("/api/uploads").json()
    write_shape("uploads-json", [json_paths(uploads)])
    kept = [
        {key: each[key] for key in ("id", "name", "sha256", "size_bytes", "received")} for each in uploads["uploads"]
    ]
    (OWN / "uploads.json").write_text(json.dumps(kept, indent=1) + "\n")
    with tarfile.open(OWN / "review.tar.xz", "w:xz") as archive:
        for part in (inbox, answers):
            archive.add(part, part.name, filter=without_owner)


if __name__ == "__main__":
    record_shapes()
    record_settings()
    write_facts("commands", interface.command_facts())
    write_facts("python", interface.python_facts())
    write_facts("rulekit", interface.rulekit_facts())
    samples.command("baseline", BEFORE, "-o", OWN / "baseline-timeline.json")
    samples.command("baseline", SUMMARY, samples.fixture("fp16-conversions.csv"), "-o", OWN / "baseline-summaries.json")
    samples.command("baseline", samples.fixture("gpu-waits-fixed.sqlite"), "-o", OWN / "baseline-ranges.json")
    with TemporaryDirectory() as scratch:
        write_facts("exports", interface.export_facts(Path(scratch)))
        record_review(Path(scratch))
