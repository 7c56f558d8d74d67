"""traceanalyze.toml: what it may hold, and how a setting is checked."""

from __future__ import annotations

import difflib
import sys
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal

from traceanalyzer.decoding import decode
from traceanalyzer.errors import InputError
from traceanalyzer.readers.limits import Limits

FILE_NAME = "traceanalyze.toml"
VERSION = 1
SEVERITIES = ("low", "medium", "high")
_SEE_DOCS = "See docs/configuration.md."
_FRACTION_ENDINGS = ("_share", "_saving")  # of the names of rules' thresholds


@dataclass(frozen=True)
class Config:
    """The settings of a traceanalyze.toml. The defaults are those of an empty file."""

    thresholds: Mapping[str, Mapping[str, float]] = field(default_factory=dict)  # by rule id
    disabled: frozenset[str] = frozenset()  # rule ids
    rule_dirs: tuple[Path, ...] = ()
    fail_on: str | None = None
    limits: Limits = field(default_factory=Limits)
    gate: Mapping[str, Any] = field(default_factory=dict)  # the [gate] table, which the gate checks
    source: str = FILE_NAME  # how messages name it

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Config:
        """The settings in a file. Raises InputError, naming the file and the key, for any that is wrong."""
        source = str(path)
        table = _read_toml(source)
        # First, since a later version may have other keys.
        _VERSION.check(source, "version", table.get("version", VERSION))
        check_table(source, "", table, _FILE)
        check_table(source, "limits.", table.get("limits", {}), _LIMITS)
        rules = table.get("rules", {})
        return cls(
            thresholds={rule: _rule_thresholds(source, rule, own) for rule, own in rules.items()},
            disabled=frozenset(rule for rule, own in rules.items() if not own.get("enabled", True)),
            rule_dirs=tuple(Path(path).parent / folder for folder in table.get("rule_dirs", ())),
            fail_on=table.get("fail_on"),
            limits=Limits(**table.get("limits", {})),
            gate=table.get("gate", {}),
            source=source,
        )


@dataclass(frozen=True)
class Expected:
    """What a setting may hold: a type for msgspec to check, and the words for a value that fails."""

    type: Any
    description: str  # completes "... must be"
    hint: str = ""
    constraints: Mapping[str, Any] = field(default_factory=dict)  # the arguments of msgspec.Meta

    @classmethod
    def number(cls, hint: str = "") -> Expected:
        return cls(float, "a number, zero or more", hint, {"ge": 0, "le": sys.float_info.max})

    @classmethod
    def one_of(cls, names: tuple[str, ...]) -> Expected:
        return cls(Literal[names], "a known name", f"Use one of {', '.join(names)}.")

    def check(self, source: str, name: str, value: Any) -> None:
        """Raises InputError if the value is not as expected. None stands for a setting that is left out."""
        if value is None:
            return
        import msgspec  # late: most commands have no setting to check

        if isinstance(value, float):
            value = float(value)  # msgspec refuses subclasses, and numpy's float64 is one
        try:
            msgspec.convert(value, Annotated[self.type, msgspec.Meta(**self.constraints)])
        except (msgspec.ValidationError, UnicodeError) as error:
            raise InputError(source, f"{name} must be {self.description}, not {value!r:.60}", self.hint) from error


def check_table(source: str, where: str, table: Mapping[str, Any], expected: Mapping[str, Expected]) -> None:
    """Raises InputError for an unknown key or a wrong value. `where` stands before the key, such as "gate."."""
    check_keys(source, where, table, expected)
    for key, value in table.items():
        expected[key].check(source, f"{where}{key}", value)


def check_keys(source: str, where: str, keys: Collection[str], known: Collection[str]) -> None:
    """Raises InputError for a key that is not known, since a misspelt setting must not be ignored."""
    for key in keys:
        if key not in known:
            close = difflib.get_close_matches(key, list(known), 1)
            hint = f"Did you mean {close[0]}?" if close else f"Use one of {', '.join(known)}."
            raise InputError(source, f"{where}{key} is not known", hint)


_TABLE = Expected(dict, "a table", _SEE_DOCS)
_SWITCH = Expected(bool, "true or false")
_VERSION = Expected(int, f"{VERSION} for this release", "Upgrade traceanalyze.", {"ge": 1, "le": VERSION})
_FILE = {
    "version": _VERSION,
    "rule_dirs": Expected(list[str], "a list of folders", 'For example: rule_dirs = ["my_rules"]'),
    "fail_on": Expected.one_of(SEVERITIES),
    "rules": _TABLE,
    "limits": _TABLE,
    "gate": _TABLE,
}
_LIMITS = {limit.name: Expected(int, "a whole number above zero", "", {"gt": 0}) for limit in fields(Limits)}


def _read_toml(path: str) -> dict[str, Any]:
    try:
        return tomllib.loads(decode(Path(path).read_bytes()))
    except OSError as error:
        raise InputError(path, f"cannot be read ({error.strerror})", "Check the path.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(path, f"is not valid TOML ({error})", _SEE_DOCS) from error


def _rule_thresholds(source: str, rule: str, table: Any) -> dict[str, float]:
    """The thresholds in a [rules.ID] table. Their names are checked later, when the rules are loaded."""
    where = f"rules.{rule}"
    _TABLE.check(source, where, table)
    thresholds = dict(table)
    _SWITCH.check(source, f"{where}.enabled", thresholds.pop("enabled", None))
    for key, value in thresholds.items():
        Expected.number().check(source, f"{where}.{key}", value)
        if key.endswith(_FRACTION_ENDINGS) and value > 1:
            raise InputError(
                source, f"{where}.{key} must be a fraction, not a percentage", f"For {value:g}% write {value / 100:g}."
            )
    return thresholds
