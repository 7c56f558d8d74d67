"""Loads rule files: ours, and those in folders that the user names."""

import importlib.util
import inspect
import re
import sys
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from types import ModuleType

from traceanalyzer.config import Config, check_keys
from traceanalyzer.engine.needs import Need
from traceanalyzer.engine.outcomes import Outcome
from traceanalyzer.errors import InputError
from traceanalyzer.measure.scope import Scope

DEFAULT_MIN_SAVING = 0.03  # of a step; a judgement of the least gain that is worth a change


@dataclass(frozen=True)
class Rule:
    """A loaded rule file. See docs/rules.md for what it declares."""

    id: str
    title: str
    explanation: str
    needs: tuple[Need, ...]
    thresholds: Mapping[str, float]
    yields_to: tuple[str, ...]
    check: Callable[[Scope, Mapping[str, float]], Outcome]
    enabled: bool = True
    action: str | None = None  # its fix in a few words, for the plan
    leads_over: tuple[str, ...] = ()  # general rules that see the time of which this one names the cause
    is_ours: bool = False  # built in, and so known to be safe on a thread
    judges_single_kernels: bool = False  # and so can pass on a report that holds only a few of the job's


def load_rules(config: Config) -> list[Rule]:
    """Load our rules and the user's, and apply the configuration to them."""
    rules = {rule.id: rule for rule in built_in_rules()}
    for folder in dict.fromkeys(folder.resolve() for folder in config.rule_dirs):
        if not folder.is_dir():
            raise InputError(str(folder), "no such folder of rules", "Check --rules and rule_dirs.")
        for path in rule_files(folder):
            rule = _load_user_rule(path)
            if rule.id in rules:
                raise InputError(str(path), f"the rule id {rule.id} is taken", "Give the rule another ID.")
            rules[rule.id] = rule
    check_keys(config.source, "the rule ", {*config.thresholds, *config.disabled}, rules)
    for name, rule in rules.items():
        own = config.thresholds.get(name, {})
        check_keys(config.source, f"rules.{name}.", own, rule.thresholds)
        rules[name] = replace(rule, thresholds={**rule.thresholds, **own}, enabled=name not in config.disabled)
    return list(rules.values())


@cache
def built_in_rules() -> tuple[Rule, ...]:
    package = Path(__file__).parent.parent
    folder = package / "rules" if (package / "rules").is_dir() else package.parent / "rules"
    rules = tuple(replace(_describe(_import(path), path), is_ours=True) for path in rule_files(folder))
    if not rules:
        raise RuntimeError("the installation has no rules")
    return rules


def rule_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*.py") if not path.name.startswith(("_", ".")))


def _import(path: Path) -> ModuleType:
    name = f"traceanalyzer_rule_{path.stem}_{zlib.crc32(bytes(path)):x}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _describe(module: ModuleType, path: Path) -> Rule:
    rule_id = getattr(module, "ID", path.stem.replace("_", "-"))
    if not re.fullmatch(r"[\w.-]+", rule_id):
        raise ValueError("ID must be letters, digits and hyphens")
    if not callable(getattr(module, "check", None)):
        raise ValueError("it has no function check(profile, thresholds)")
    return Rule(
        rule_id,
        str(getattr(module, "TITLE", rule_id)),
        inspect.cleandoc(module.__doc__ or ""),
        tuple(Need(need) for need in getattr(module, "NEEDS", (Need.GPU_WORK,))),
        {"min_saving": DEFAULT_MIN_SAVING, **getattr(module, "THRESHOLDS", {})},
        tuple(getattr(module, "YIELDS_TO", ())),
        module.check,
        action=str(module.ACTION) if hasattr(module, "ACTION") else None,
        leads_over=tuple(getattr(module, "LEADS_OVER", ())),
        judges_single_kernels=bool(getattr(module, "JUDGES_SINGLE_KERNELS", False)),
    )


def _load_user_rule(path: Path) -> Rule:
    """Load a user's rule. A file that cannot be loaded becomes a rule that fails, so that the others still run."""
    try:
        return _describe(_import(path), path)
    except Exception as error:
        failure = RuntimeError(f"{path.name} could not be loaded: {type(error).__name__}: {error}")

    def check(scope: Scope, thresholds: Mapping[str, float]) -> Outcome:
        raise failure

    return Rule(path.stem.replace("_", "-"), path.name, str(failure), (), {}, (), check)
