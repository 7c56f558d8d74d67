"""Writes one table as CSV, and escapes any text that a spreadsheet would run as a formula."""

import re
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

from traceanalyzer.measure.measured import MeasuredTrace
from traceanalyzer.printable import printable
from traceanalyzer.render.export.part import Kept
from traceanalyzer.render.export.table import exported_table

# A formula can also start after a semicolon: a spreadsheet that splits on those ignores our quotes.
# Some spreadsheets accept the full-width forms of =, +, - and @ too.
_FORMULA = re.compile('(^|;)(?=[\\s"]*[=+\\-@\uff1d\uff0b\uff0d\uff20])')


def write(measured: MeasuredTrace, path: Path, table: str, kept: Kept | None) -> None:
    whole = exported_table(measured, table, kept=kept)
    inert = pa.table([_inert(column) for column in whole.columns], names=whole.column_names)
    with path.open("wb") as file:
        pyarrow.csv.write_csv(inert, file)  # it expands the names only a thousand rows at a time


def _inert(column: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    if not pa.types.is_dictionary(column.type):
        return column
    array = column.combine_chunks()
    texts = [_FORMULA.sub(r"\1'", printable(text)) for text in array.dictionary.to_pylist()]
    return pa.DictionaryArray.from_arrays(array.indices, pa.array(texts, pa.string()))
