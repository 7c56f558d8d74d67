"""Finds a command's settings. Rules are programs, so they run only where --config or --rules names them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from traceanalyzer.cli.console import complain

if TYPE_CHECKING:
    from traceanalyzer.config import Config

_MOST_NAMED = 5


def load_config(path: Path | None, rules: Sequence[Path] | None = None, *, runs_rules: bool = True) -> Config:
    """Return the settings of --config, or else of this folder's file, which may have come with someone's trace."""
    from traceanalyzer.config import FILE_NAME, Config

    named = tuple(rules or ())
    if path:
        config = Config.load(path)
        return replace(config, rule_dirs=(*config.rule_dirs, *named))
    found = Config.load(FILE_NAME) if Path(FILE_NAME).is_file() else Config()
    config = replace(found, rule_dirs=named)
    left_out = [folder for folder in found.rule_dirs if not any(_is_same(folder, other) for other in named)]
    if not left_out or not runs_rules:
        return config
    complain(
        "Warning",
        f"Rules were left out: {_listed(left_out)}. They are Python programs, so they run only if the command line "
        f"asks for them. If you trust them, add --config {FILE_NAME}",
    )
    return _without_settings_of_absent_rules(config)


def _is_same(folder: Path, other: Path) -> bool:
    try:
        return folder.samefile(other)
    except (OSError, ValueError):
        return False


def _listed(folders: list[Path]) -> str:
    from traceanalyzer.engine.rule import rule_files

    names = [str(path) for folder in folders for path in rule_files(folder) or [folder]]
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more


def _without_settings_of_absent_rules(config: Config) -> Config:
    """They would be refused as misspelt. A rule's id shows only when it is run, so every unknown id has to go."""
    from traceanalyzer.engine.rule import load_rules

    known = {rule.id for rule in load_rules(replace(config, thresholds={}, disabled=frozenset()))}
    thresholds = {rule: own for rule, own in config.thresholds.items() if rule in known}
    return replace(config, thresholds=thresholds, disabled=config.disabled & known)
