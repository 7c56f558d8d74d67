"""The public Comparison: the worded data, with the methods that render it. Renderers are imported when first used."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from traceanalyzer.files import ending, write_text
from traceanalyzer.gate.baseline.digest import Digest
from traceanalyzer.gate.compare import compare_digests
from traceanalyzer.gate.policy import Policy
from traceanalyzer.render.comparison import COMPARISON_ENDINGS
from traceanalyzer.render.comparison.data import comparison_data
from traceanalyzer.render.privacy import keeping
from traceanalyzer.wording.comparison.assemble import word_outcome
from traceanalyzer.wording.comparison.worded import WordedComparison


@dataclass(frozen=True, repr=False)
class Comparison(WordedComparison):
    """Whether the candidate is slower than the baseline, and why."""

    _own_names: tuple[str, ...] = ()  # of the runs' files, which pages may show

    def __repr__(self) -> str:
        return f"<Comparison {self.verdict}: {self.text}>"

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return comparison_data(self)

    def to_html(self) -> str:
        """One self-contained page."""
        from traceanalyzer.render.comparison.html import comparison_html

        with keeping(self._own_names):
            return comparison_html(self)

    def to_markdown(self) -> str:
        """Text for a pull request or a job's summary."""
        from traceanalyzer.render.comparison.markdown import comparison_markdown

        with keeping(self._own_names):
            return comparison_markdown(self)

    def to_junit(self) -> str:
        """JUnit XML, with a test case for each budget."""
        from traceanalyzer.render.comparison.junit import comparison_junit

        with keeping(self._own_names):
            return comparison_junit(self)

    def save(self, path: str | PathLike[str]) -> Path:
        """Write it in the format that the name ends in: .html, .json, .md or .xml (JUnit)."""
        from traceanalyzer.render.json_text import to_json

        renderers: dict[str, Callable[[], str]] = {
            ".html": self.to_html,
            ".json": lambda: to_json(self.to_dict()),
            ".md": self.to_markdown,
            ".xml": self.to_junit,
        }
        render = renderers[ending(Path(path), COMPARISON_ENDINGS)]
        return write_text(Path(path), render())


def comparison_of(baseline: Sequence[Digest], candidate: Sequence[Digest], policy: Policy | None = None) -> Comparison:
    """The gate's outcome for two sides' digests, in words."""
    worded = word_outcome(compare_digests(baseline, candidate, policy), Comparison)
    return replace(worded, _own_names=tuple(run.names.own_name for run in (*baseline, *candidate)))
