"""The interface as lines of facts. A later release may add facts, and must keep those in pins/."""

import csv
import inspect
import json
import sqlite3
from contextlib import closing
from enum import Enum
from operator import attrgetter

import pyarrow as pa
import pyarrow.parquet as pq

import traceanalyzer
from tests.release.samples import TIMELINE, command, results
from traceanalyzer import rulekit
from traceanalyzer.cli.app import build_app

TABLES = (
    *("ops", "calls", "ranges", "frames", "os_calls", "operators"),
    *("collectives", "thread_states", "stacks", "gpu_metrics", "memory"),
)
METHODS = {
    "Config": "load",
    "Trace": "to_arrow to_pandas",
    "Result": "to_dict to_html to_markdown save to_arrow to_pandas",
    "Comparison": "to_dict to_html to_markdown to_junit save",
    "Baseline": "save load",
}
PROFILE_METHODS = "kernels share busy_share compute_share bucket_share total best_gain"


def command_facts():
    program = build_app()
    for name, each in {"traceanalyze": program, **program.commands}.items():
        yield f"{name} requires {sum(parameter.required for parameter in each.params)} parameters"
        for parameter in each.params:
            is_option = parameter.param_type_name == "option"
            for spelling in parameter.opts if is_option else ["ARGUMENT"]:
                yield from (f"{name} {spelling} {fact}" for fact in _parameter_facts(parameter))


def _parameter_facts(parameter):
    is_flag = getattr(parameter, "is_flag", False)
    yield "is a flag" if is_flag else "takes a value"
    if parameter.multiple or parameter.nargs == -1:
        yield "may be repeated"
    if parameter.default is not None and not is_flag:
        yield f"defaults to {parameter.default}".replace("\\", "/")


def signature_facts(name, function):
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    required = [each.name for each in parameters if each.default is each.empty]
    yield f"{name} requires ({', '.join(required)})"
    for position, each in enumerate(parameters):
        if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
            yield f"{name} takes {each.name}="
        if each.kind is each.POSITIONAL_OR_KEYWORD:
            yield f"{name} takes {each.name} at position {position}"
        if isinstance(each.default, bool | int | float | str | None):
            yield f"{name} has {each.name}={each.default!r}"


def python_facts():
    yield from (f"{name} is public" for name in traceanalyzer.__all__ if hasattr(traceanalyzer, name))
    methods = [f"{cls}.{method}" for cls, names in METHODS.items() for method in names.split()]
    for name in ("load", "analyze", "compare", "baseline", *methods):
        yield from signature_facts(name, attrgetter(name)(traceanalyzer))


def rulekit_facts():
    for name in rulekit.__all__:
        value = getattr(rulekit, name)
        yield f"{name} is public"
        if isinstance(value, type) and issubclass(value, Enum):
            yield from (f"{name}.{member} exists" for member in value.__members__)
        elif inspect.isfunction(value) or name in ("Advice", "Fix", "Passed", "Problem", "Skipped"):
            yield from signature_facts(name, value)
    for name in PROFILE_METHODS.split():
        yield from signature_facts(f"Profile.{name}", getattr(rulekit.Profile, name))
    yield from (f"MATRIX_CATEGORIES has {category}" for category in rulekit.MATRIX_CATEGORIES)
    for name, value in vars(rulekit.buckets).items():
        if name.isupper() and isinstance(value, str):
            yield f"buckets.{name} is {value}"
        elif name in ("COMPUTE", "TRANSFER", "BUSY", "IDLE"):
            yield from (f"buckets.{name} has {bucket}" for bucket in value)


def export_facts(folder):
    """`folder` takes the exported files."""
    trace = traceanalyzer.load(TIMELINE)
    for table in TABLES:
        parquet, text = folder / f"{table}.parquet", folder / f"{table}.csv"
        command("export", TIMELINE, "--table", table, "-o", parquet, "-o", text)
        schema = pq.read_schema(parquet)
        yield f"parquet {table} has version {schema.metadata[b'traceanalyze.format_version'].decode()}"
        yield from _arrow_columns(f"parquet {table}", schema)
        yield from _arrow_columns(f"Trace.to_arrow {table}", trace.to_arrow(table).schema)
        yield from _arrow_columns(f"Result.to_arrow {table}", results()[0].to_arrow(table).schema)
        yield from (f"Trace.to_pandas {table} has {column}" for column in trace.to_pandas(table))
        yield from (f"Result.to_pandas {table} has {column}" for column in results()[0].to_pandas(table))
        header = next(csv.reader(text.read_text(encoding="utf-8").splitlines()))
        yield from (f"csv {table} has {column}" for column in header)
    command("export", TIMELINE, "-o", folder / "all.db", "-o", folder / "timeline.json")
    yield from _sqlite_columns(folder / "all.db")
    timeline = json.loads((folder / "timeline.json").read_bytes())
    yield f"timeline has version {timeline['otherData']['format_version']}"
    yield from (f"timeline has otherData.{key}" for key in timeline["otherData"])


def _arrow_columns(label, schema):
    for column in schema:
        values = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
        yield f"{label} has {column.name} of {values}"


def _sqlite_columns(path):
    with closing(sqlite3.connect(path)) as database:
        yield f"sqlite has version {database.execute('PRAGMA user_version').fetchone()[0]}"
        for table in TABLES:
            for name, kind in database.execute("SELECT name, type FROM pragma_table_info(?)", (table,)):
                yield f"sqlite {table} has {name} of {kind}"
