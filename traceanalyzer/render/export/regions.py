"""Builds the columns that say where in the program each GPU operation was launched."""

import numpy as np
import pyarrow as pa

from traceanalyzer.measure.ledger.device import Device
from traceanalyzer.measure.measured import MeasuredTrace
from traceanalyzer.measure.program.regions.nesting import ROOT
from traceanalyzer.trace import UNKNOWN
from traceanalyzer.trace.tables import Ints

_Texts = tuple[list[str | None], Ints]  # the texts, and the index of each operation's, or UNKNOWN


def region_columns(measured: MeasuredTrace) -> dict[str, pa.Array]:
    """Return the columns `region`, `operator` and `shapes`, with a row for each GPU operation."""
    codes = {key: np.full(len(measured.trace.ops), UNKNOWN, np.int32) for key in ("region", "operator", "shapes")}
    distinct: dict[str, dict[str, int]] = {key: {} for key in codes}
    for device in measured.devices:
        for key, (texts, index) in _texts(measured, device).items():
            known = distinct[key]
            recoded = [UNKNOWN if text is None else known.setdefault(text, len(known)) for text in texts]
            codes[key][measured.rows_of(device)] = np.array([*recoded, UNKNOWN])[index]
    return {
        key: pa.DictionaryArray.from_arrays(pa.array(code, mask=code == UNKNOWN), pa.array(distinct[key], pa.string()))
        for key, code in codes.items()
    }


def _texts(measured: MeasuredTrace, device: Device) -> dict[str, _Texts]:
    found: dict[str, _Texts] = {}
    if region_map := measured.region_map(device):
        nodes, index = np.unique(region_map.node_of_op, return_inverse=True)
        found["region"] = (
            [None if node == ROOT else " > ".join(region_map.path(node)) for node in nodes.tolist()],
            index,
        )
    if operators := measured.operators(device):
        signatures = [work.signature for work in operators.works]
        found["operator"] = [signature.name for signature in signatures], operators.work
        shapes = [str([list(shape) for shape in each.shapes]) if each.arguments else None for each in signatures]
        found["shapes"] = shapes, operators.work
    return found
