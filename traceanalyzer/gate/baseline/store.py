"""Reads and writes baseline files: the digests of one or more runs, as JSON with a line for each kernel."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec.structs import replace

from traceanalyzer import units
from traceanalyzer.decoding import decode
from traceanalyzer.errors import InputError
from traceanalyzer.files import write_text
from traceanalyzer.gate.baseline.digest import Digest, Operation, Private
from traceanalyzer.gate.baseline.upgrade import upgraded
from traceanalyzer.printable import printable
from traceanalyzer.trace.environment import allowed_variables

FORMAT = "traceanalyze-baseline"
VERSION = 3
_MAX_BYTES = 64 * 2**20  # a hundred runs of the largest size
_HEAD_BYTES = 512
_OPENS_WITH_OUR_KEY = re.compile(r'\s*\{\s*"(?:format|version|operations|runs)"')
_MAX_MESSAGE_LENGTH = 200  # a message may quote the file
_CONFLICT_MARKER = "<<<<<<<"
_REMAKE = "Make it again with `traceanalyze baseline`."


class _File(msgspec.Struct):
    format: str
    version: int
    operations: dict[str, Operation]  # of all runs
    runs: Annotated[tuple[Digest, ...], msgspec.Meta(min_length=1)]


@dataclass(frozen=True, repr=False)
class Baseline:
    """The digests of one or more runs, which `compare` takes in their place, on either side."""

    runs: tuple[Digest, ...]

    def __repr__(self) -> str:
        return f"<Baseline of {units.plural(len(self.runs), 'run')}>"

    def to_json(self) -> str:
        """Return the text of the baseline's file."""
        digests = [digest for run in reversed(self.runs) for digest in (*run.gpus, run)]
        operations = {key: own for digest in digests for key, own in digest.operations.items()}
        # Sorted by name, so that a new kernel is one new line of a diff.
        operations = dict(sorted(operations.items(), key=lambda item: (item[1].category, item[1].name, item[0])))
        file = _File(FORMAT, VERSION, operations, tuple(map(_to_store, self.runs)))
        return _indented(msgspec.to_builtins(file), "") + "\n"

    @classmethod
    def from_json(cls, text: str | bytes, source: str = "baseline") -> Baseline:
        """Read a file's text. Raises InputError, naming `source`, unless it is sound."""
        data = _parse(text if isinstance(text, str) else decode(text), source)
        try:
            file = msgspec.convert(upgraded(data) if data["version"] < VERSION else data, _File)
            return cls(tuple(_loaded(run, file.operations, printable(Path(source).name)) for run in file.runs))
        except (msgspec.ValidationError, RecursionError) as error:
            damage = printable(str(error).replace("`$.", "`"))[:_MAX_MESSAGE_LENGTH]
            raise InputError(source, f"this baseline is damaged: {damage}", _REMAKE) from error

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Baseline:
        """Read a baseline's file. Raises InputError unless it is sound."""
        try:
            with Path(path).open("rb") as file:
                data = file.read(_MAX_BYTES + 1)
        except OSError as error:
            raise InputError(str(path), f"cannot be read ({error.strerror})", "Check the path.") from error
        if len(data) > _MAX_BYTES:
            raise InputError(str(path), "is far too large for a baseline", _REMAKE)
        return cls.from_json(data, str(path))

    def save(self, path: str | PathLike[str]) -> Path:
        """Write the baseline's file, and return its path."""
        return write_text(Path(path), self.to_json())


def is_baseline(path: str | PathLike[str]) -> bool:
    """Return whether a file is a baseline, whatever its name and the order of its keys, and even if it is damaged."""
    try:
        if not Path(path).is_file():  # reading a pipe would use it up
            return False
        with Path(path).open("rb") as file:
            data = file.read(_HEAD_BYTES)
            head = decode(data)
            if _OPENS_WITH_OUR_KEY.match(head):  # a trace is not read any further
                head = decode(data + file.read(_MAX_BYTES))
    except (OSError, ValueError):
        return False
    return head.lstrip().startswith(("{", _CONFLICT_MARKER)) and f'"{FORMAT}"' in head


def _parse(text: str, source: str) -> dict[str, Any]:
    """Return the JSON of a baseline whose version this release reads. Its other values are not yet checked."""
    try:
        data = json.loads(text, object_pairs_hook=_printable_object)
    except (ValueError, RecursionError) as error:
        cause = "holds a merge conflict" if _CONFLICT_MARKER in text else f"is not valid JSON ({error})"
        raise InputError(source, f"this baseline {cause}", _REMAKE) from error
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise InputError(source, "is not a baseline", "Make one with `traceanalyze baseline`.")
    version = data.get("version")
    if type(version) is not int or version < 1:
        raise InputError(source, "this baseline is damaged: its `version` is not a valid number", _REMAKE)
    if version > VERSION:
        cause = f"this baseline has version {version}, and this release reads up to {VERSION}"
        raise InputError(source, cause, "Upgrade traceanalyze, or make the baseline again with this release.")
    return data


def _printable_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Take control codes out of an object's text, and sort its keys, since a formatter may have shuffled them."""

    def clean(value: Any) -> Any:
        if isinstance(value, list):
            return [clean(item) for item in value]
        return printable(value) if isinstance(value, str) else value

    return {printable(key): clean(value) for key, value in sorted(pairs, key=lambda pair: pair[0])}


def _to_store(run: Digest) -> Digest:
    return replace(run, operations={}, private=None, gpus=tuple(map(_to_store, run.gpus)))


def _loaded(run: Digest, operations: dict[str, Operation], source: str) -> Digest:
    for fault in _faults(run, operations):
        raise msgspec.ValidationError(fault)
    return replace(
        run,
        operations={key: operations[key] for key in run.totals},
        gpus=tuple(_loaded(gpu, operations, source) for gpu in run.gpus),
        variables=run.variables and allowed_variables(run.variables.items()),
        private=Private(source),
    )


def _faults(run: Digest, operations: dict[str, Operation]) -> Iterator[str]:
    """Yield the ways in which the parts of a run contradict each other."""
    for key, tally in run.totals.items():
        if key not in operations or not tally.calls:
            yield f"`{key}` is not listed under `operations`, or has no calls"
    for place, phase in enumerate(run.phases):
        if not phase.steps and (phase.recurs or place == 0):
            yield f"`phases[{place}]` has no steps"
        if any(key not in run.totals or tally.calls > run.totals[key].calls for key, tally in phase.work.items()):
            yield f"`phases[{place}]` has more calls than the run"
        if not phase.adds_up:
            yield f"the times in `phases[{place}].work` do not add up to those of the steps"
    if bool(run.phases) != (run.span_ns is not None) or sum(it.total_ns for it in run.phases) < (run.span_ns or 0):
        yield "the times in `phases` do not add up to the span"


def _indented(value: Any, indent: str) -> str:
    """Write JSON with a line for each item. An object or list that holds no other stays on one line."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if not isinstance(value, dict | list | tuple):
        return json.dumps(value)
    inner = indent + "  "
    if isinstance(value, dict):
        brackets, parts = "{}", list(value.values())
        items = [f"{json.dumps(key)}: {_indented(item, inner)}" for key, item in value.items()]
    else:
        brackets, parts = "[]", list(value)
        items = [_indented(item, inner) for item in value]
    if not any(isinstance(part, dict | list | tuple) for part in parts):
        return brackets[0] + ", ".join(items) + brackets[1]
    return f"{brackets[0]}\n{inner}" + f",\n{inner}".join(items) + f"\n{indent}{brackets[1]}"
