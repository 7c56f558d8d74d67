"""traceanalyze.toml, with its [gate] table."""

import subprocess
import sys
from enum import StrEnum
from types import MappingProxyType

import numpy as np
import pytest

from traceanalyzer import Config, InputError
from traceanalyzer.gate.policy import Budget, Policy
from traceanalyzer.readers.limits import Limits

SETTINGS = """version = 1
fail_on = "high"
rule_dirs = ["règles"]
[rules.heavy-htod]
min_share = 0.1
min_bytes = 5
[rules.host-sync]
enabled = false
[limits]
unpacked_bytes = 100_000_000_000_000_000_000
[gate]
threshold = 2
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_every_key_is_read(tmp_path, encoding):
    path = tmp_path / "settings.toml"
    path.write_text(SETTINGS, encoding=encoding)
    assert Config.load(path) == Config(
        thresholds={"heavy-htod": {"min_share": 0.1, "min_bytes": 5}, "host-sync": {}},
        disabled=frozenset({"host-sync"}),
        rule_dirs=(tmp_path / "règles",),
        fail_on="high",
        limits=Limits(unpacked_bytes=10**20),
        gate={"threshold": 2},
        source=str(path),
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version = 2\nnew_key = 1", "version must be 1.*Upgrade"),
        ("version = true", "version must be 1"),
        ("failon = 'low'", "failon is not known. Did you mean fail_on"),
        ("fail_on = 'severe'", "fail_on .*'severe'. Use one of low, medium, high"),
        ("rule_dirs = 'mine'", "rule_dirs must be a list of folders"),
        ("rule_dirs = [1]", "rule_dirs must be a list of folders"),
        ("gate = 1", "gate must be a table"),
        ("[rules]\nhost-sync = false", "rules.host-sync must be a table"),
        ("[rules.host-sync]\nenabled = 0", "rules.host-sync.enabled must be true or false"),
        ("[rules.host-sync]\nmin_calls = inf", "rules.host-sync.min_calls must be a number"),
        ("[rules.host-sync]\nmin_calls = true", "rules.host-sync.min_calls must be a number"),
        ("[limits]\njson_depth = 1.5", "limits.json_depth must be a whole number"),
        ("[limits]\njson_dept = 9", "Did you mean json_depth"),
    ],
)
def test_a_wrong_value_is_named_with_its_file(tmp_path, text, message):
    path = tmp_path / "settings.toml"
    path.write_text(text)
    with pytest.raises(InputError, match=message) as raised:
        Config.load(path)
    assert raised.value.source == str(path)


def test_the_gate_takes_the_types_that_a_program_may_pass():
    metric = StrEnum("Metric", ["gpu_time"]).gpu_time
    budget = MappingProxyType({"kernel": np.str_("gemm*"), "threshold": None, "max_ms": np.float64(2)})
    config = Config(gate={"fail_on_new": None, "budgets": [budget]})
    assert Policy.of(config, threshold=np.float64(5), metric=metric) == Policy(
        threshold=0.05, metric="gpu_time", budgets=(Budget(None, "gemm*", None, 2e6),)
    )


def test_default_settings_do_not_import_msgspec():
    code = "import sys, traceanalyzer.gate.policy as p; p.Policy.of(); sys.exit('msgspec' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(
    ("gate", "message"),
    [
        ({"treshold": 2}, "Did you mean threshold"),
        ({"threshold": "2%"}, "gate.threshold must be a number"),
        ({"threshold": True}, "must be a number"),
        ({"threshold": float("nan")}, "must be a number"),
        ({"threshold": -1}, "zero or more"),
        ({"metric": "span"}, "step_time, gpu_time"),
        ({"metric": ["step_time"]}, "gate.metric"),
        ({"max_idle_percent": 120}, "from 0 to 100"),
        ({"fail_on_new": "severe"}, "low, medium, high"),
        ({"budgets": {"category": "conv"}}, "list of tables"),
        ({"budgets": [{"threshold": 1}]}, r"budgets\[1\] needs exactly one of"),
        ({"budgets": [{"category": "conv", "kernel": "x", "threshold": 1}]}, "needs exactly one of"),
        ({"budgets": [{"category": "conv"}]}, "needs threshold"),
        ({"budgets": [{"category": "convolution", "threshold": 1}]}, "Use one of gemm, conv"),
        ({"budgets": [{"kernel": 3, "threshold": 1}]}, "must be a pattern"),
        ({"budgets": [{"kernel": "x", "max": 1}]}, "max_ms"),
    ],
)
def test_a_wrong_setting_of_the_gate_is_named(gate, message):
    with pytest.raises(InputError, match=message) as raised:
        Policy.of(Config(gate=gate))
    assert raised.value.source == "traceanalyze.toml"
