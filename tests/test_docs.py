"""The manual stays true to the product."""

import re
import shlex
import shutil
from operator import attrgetter
from pathlib import Path

import pytest

import traceanalyzer
from tests.handmade import summary
from tools import guide
from traceanalyzer import rulekit
from traceanalyzer.cli.app import build_app
from traceanalyzer.engine.rule import load_rules
from traceanalyzer.gate.policy import Policy
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.trace import Trace

ROOT = Path(__file__).parent.parent
PATHS = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = {path: path.read_text(encoding="utf-8") for path in PATHS}
MANUAL = "\n".join(PAGES.values())


def page(name):
    return PAGES[ROOT / "docs" / name]


def code(name, language):
    return re.search(f"```{language}\n(.*?)```", page(name), re.DOTALL)[1]


def commands_in(text):
    """The lines of indented blocks that run traceanalyze. Those that a report suggests are indented further."""
    return re.findall(r"^ {4}(traceanalyze .*)", text, re.MULTILINE)


def names_in(text):
    return set(re.findall(r"`([\w.]+)[`(]", text))


def section(name, heading):
    return page(name).partition(f"# {heading}\n")[2].partition("\n## ")[0]


def test_the_guide_shows_what_its_commands_print(tmp_path):
    assert guide.refreshed(page("guide.md"), tmp_path) == page("guide.md"), "run make guide"
    assert "$ echo $?\n1\n" in page("guide.md")


def test_the_guides_fix_gains_what_was_predicted(fixtures):
    before, after = (traceanalyzer.analyze(fixtures / f"synthetic-gpu-waits{end}.sqlite") for end in ("", "-fixed"))
    finding = before.findings[0]
    assert finding.rule == "input-stall"
    assert finding.saving.low < 1 - after.steps.mean_ns / before.steps.mean_ns < finding.saving.high


@pytest.mark.parametrize("command", sorted(set(commands_in(PAGES[ROOT / "README.md"] + page("guide.md")))))
def test_the_first_commands_write_a_report(command, fixtures, tmp_path):
    if " record " in command and not shutil.which("nsys"):
        pytest.skip("nsys is not on PATH")
    shutil.copytree(fixtures, tmp_path / "fixtures")
    (tmp_path / "train.py").write_text("print('training')")
    done = guide.run(command, tmp_path)
    assert done.returncode == 0, done.stdout
    assert len(list(tmp_path.glob("reports/*.html"))) == 1


def test_every_command_is_mentioned_and_every_example_parses():
    commands = build_app().commands
    assert [name for name in commands if name != "report" and f"traceanalyze {name}" not in MANUAL] == []
    examples = commands_in(MANUAL)
    assert len(examples) > 15
    for example in examples:
        _, *words = shlex.split(example, comments=True)
        name = words.pop(0) if words[0] in commands else "report"
        commands[name].make_context(name, words)


def test_every_option_that_is_named_exists():
    commands = build_app().commands.values()
    ours = {name for command in commands for parameter in command.params for name in parameter.opts}
    of_nsys = {"--trace", "--format", "--include-json", "--csv"}
    assert set(re.findall(r"`(--[\w-]+)", MANUAL)) - ours - of_nsys <= {"--help"}


def test_every_make_target_and_benchmark_that_is_named_exists():
    targets = re.findall(r"^(\w+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert set(re.findall(r"(?:`| {4})make (\w+)", MANUAL)) == set(targets)
    assert all((ROOT / f"benchmarks/{name}.py").exists() for name in re.findall(r"benchmarks\.(\w+)", MANUAL))


def test_nothing_installs_from_pypi_or_names_a_page_that_is_gone():
    sources = [*ROOT.glob("traceanalyzer/**/*.py"), *ROOT.glob("traceanalyzer/**/*.j2"), *ROOT.glob("rules/*.py")]
    text = MANUAL + "".join(path.read_text(encoding="utf-8") for path in sources)
    assert re.findall(r"pip install ['\"]?traceanalyze", text) == []
    assert [name for name in re.findall(r"docs/\w+\.md", text) if not (ROOT / name).exists()] == []


def test_the_members_that_are_listed_exist(fixtures):
    file = fixtures / "synthetic-gpu-waits.sqlite"
    result = traceanalyzer.analyze(file)
    samples = {
        "Trace": traceanalyzer.load(file),
        "Result": result,
        "Finding": result.findings[0],
        "Explanation": traceanalyzer.explain(result, step=1),
        "Prediction": traceanalyzer.what_if(result, kernel="*", speedup=2),
        "Comparison": traceanalyzer.compare(result, result),
        "History": traceanalyzer.history([result]),
        "Baseline": traceanalyzer.baseline(result),
        "Config": traceanalyzer.Config(),
        "InputError": traceanalyzer.InputError("file", "cause"),
    }
    rows = dict(re.findall(r"^\| `([A-Z]\w+)` \| (.*)", page("python.md"), re.MULTILINE))
    assert rows.keys() == samples.keys()
    for name, members in rows.items():
        attrgetter(*names_in(members))(samples[name])


def test_the_stable_names_of_rulekit_are_those_released():
    listed = names_in(page("rules.md").partition("in `traceanalyzer.rulekit`:")[2].partition("\n\n")[0])
    pins = (ROOT / "tests/release/pins/rulekit.txt").read_text(encoding="utf-8")
    assert set(re.findall(r"^(\w+) is public", pins, re.MULTILINE)) <= listed <= set(rulekit.__all__)


def test_every_exported_column_is_listed(fixtures):
    result = traceanalyzer.analyze(fixtures / "synthetic-gpu-waits.sqlite")
    common, _, rows = section("python.md", "Export").partition("| Table |")
    for table in Trace.table_types():
        (row,) = (row for row in rows.splitlines() if row.startswith("| `") and f"`{table}`" in row.split("|")[1])
        assert set(result.to_arrow(table).column_names) <= names_in(common + row), table


def test_every_rule_bucket_and_public_name_is_listed():
    assert [rule.id for rule in load_rules(traceanalyzer.Config()) if f"| `{rule.id}` |" not in page("rules.md")] == []
    assert [name for name in (*buckets.IDLE, *buckets.TRANSFER) if f"`{name}`" not in page("diagnosis.md")] == []
    assert [name for name in traceanalyzer.__all__ if f"`{name}" not in page("python.md")] == []


def test_every_json_key_is_listed(fixtures):
    data = traceanalyzer.analyze(fixtures / "synthetic-gpu-waits.sqlite").to_dict()
    parts = [
        data,
        data["steps"],
        data["totals"],
        data["capture"],
        *(data[key][0] for key in ("findings", "kernels", "devices")),
    ]
    assert [key for part in parts for key in part if f"`{key}`" not in page("json.md")] == []
    file = fixtures / "synthetic-gpu-waits.sqlite"
    answer = traceanalyzer.explain(file, step=1).to_dict()
    parts = [answer, answer["kernels"][0], answer["regions"][0]]
    parts.append(traceanalyzer.what_if(file, kernel="*", speedup=2).to_dict())
    assert [key for part in parts for key in part if f"`{key}`" not in page("explain.md")] == []


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    for target, _, heading in (link.partition("#") for link in re.findall(r"\]\(([^)\s:]+)\)", PAGES[path])):
        linked = (path.parent / target).resolve() if target else path
        assert linked.exists()
        if heading:
            titles = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def test_every_notices_code_is_listed():
    sources = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("traceanalyzer/**/*.py"))
    codes = set(re.findall(r'\bNotice\(\s*"([a-z-]+)"', sources))
    assert "lost-kernels" in codes
    assert not codes - set(re.findall(r"`([a-z-]+)`", page("formats.md") + page("ranks.md")))


def test_the_example_configuration_and_rule_work(tmp_path):
    (tmp_path / "traceanalyze.toml").write_text(code("configuration.md", "toml"))
    (tmp_path / "my_rules").mkdir()
    (tmp_path / "my_rules/heavy_sorting.py").write_text(code("rules.md", "python"))
    config = traceanalyzer.Config.load(tmp_path / "traceanalyze.toml")
    result = traceanalyzer.analyze(
        summary(("void cub::DeviceRadixSortOnesweepKernel<int>(int*)", 5, 900)), config=config
    )
    assert [finding.rule for finding in result.findings] == ["heavy-sorting"]
    assert Policy.of(config).threshold == 0.02


def test_the_python_example_runs(fixtures, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("report.sqlite").write_bytes((fixtures / "synthetic-healthy.sqlite").read_bytes())
    exec(code("python.md", "python"), names := {})
    assert len(names["slowest"]) == 5 and Path("report.html").exists()
