"""Writes one table as Parquet."""

from pathlib import Path

import pyarrow.parquet as pq

from traceanalyzer.measure.measured import MeasuredTrace
from traceanalyzer.render.export.part import Kept
from traceanalyzer.render.export.table import BATCH_ROWS, exported_table


def write(measured: MeasuredTrace, path: Path, table: str, kept: Kept | None) -> None:
    with path.open("wb") as file:  # open it here, since pyarrow would read some paths as URLs
        pq.write_table(
            exported_table(measured, table, kept=kept), file, row_group_size=4 * BATCH_ROWS, compression="zstd"
        )
