"""The released face of a report."""

from __future__ import annotations

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from traceanalyzer.files import ending, write_text
from traceanalyzer.render import REPORT_ENDINGS
from traceanalyzer.render.data import report_data
from traceanalyzer.render.json_text import to_json
from traceanalyzer.render.privacy import keeping
from traceanalyzer.wording.report import Report

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa


class Result(Report):
    """The diagnosis of one trace or job. See docs/python.md."""

    def __repr__(self) -> str:
        return f"<Result {self.capture.source}: {self.verdict.text}>"

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return report_data(self)

    def to_html(self) -> str:
        from traceanalyzer.render.html import report_html

        with keeping([self.capture.own_name]):
            return report_html(self)

    def to_markdown(self) -> str:
        from traceanalyzer.render.markdown import report_markdown

        with keeping([self.capture.own_name]):
            return report_markdown(self)

    def to_arrow(self, table: str = "ops") -> pa.Table:
        """What `traceanalyze export` writes, such as "ops". Of a job, the file of the judged rank."""
        from traceanalyzer.render.export.table import exported_table

        return exported_table(self.scope.measured, table, self.job)

    def to_pandas(self, table: str = "ops") -> pd.DataFrame:
        from traceanalyzer.trace.arrow import to_pandas

        return to_pandas(self.to_arrow(table))

    def save(self, path: str | PathLike[str]) -> Path:
        """Write the report in the format that the name ends in: .html, .json or .md."""
        renderers: dict[str, Callable[[], str]] = {
            ".html": self.to_html,
            ".md": self.to_markdown,
            ".json": lambda: to_json(self.to_dict()),
        }
        return write_text(Path(path), renderers[ending(Path(path), REPORT_ENDINGS)]())

    def _repr_html_(self) -> str:
        from traceanalyzer.render.html import notebook_html

        with keeping([self.capture.own_name]):
            return notebook_html(self)
