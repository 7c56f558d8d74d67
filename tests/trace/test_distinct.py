import numpy as np
import pytest

from traceanalyzer.trace import distinct as module
from traceanalyzer.trace.distinct import distinct, distinct_rows, with_places
from traceanalyzer.trace.tables import groups

COLUMNS = {
    "empty": np.zeros(0, np.int32),
    "constant": np.broadcast_to(np.int32(7), 5),
    "dense": np.random.default_rng(0).integers(0, 40, 500),
    "negative": np.random.default_rng(0).integers(-128, 127, 500, dtype=np.int8),
    "few and far apart": np.random.default_rng(0).choice([-1, 3, 2**40], 500),
    "many and far apart": np.random.default_rng(0).integers(0, 50, 500) << 40,
    "too many to search": np.random.default_rng(0).integers(0, 400, 1024, dtype=np.int32) << 20,
    "too wide to pack": np.random.default_rng(0).integers(0, 400, 1024) << 45,
}


@pytest.mark.parametrize("values", COLUMNS.values(), ids=COLUMNS)
def test_distinct_values_agree_with_numpy(values):
    expected, places = np.unique(values, return_inverse=True)
    assert np.array_equal(distinct(values), expected)
    assert [part.tolist() for part in with_places(values)] == [expected.tolist(), places.tolist()]
    assert [(value, rows.tolist()) for value, rows in groups(values)] == [
        (value, np.flatnonzero(values == value).tolist()) for value in expected.tolist()
    ]


@pytest.mark.parametrize("all_collide", [False, True])
def test_distinct_rows_agree_with_numpy(monkeypatch, all_collide):
    if all_collide:
        monkeypatch.setattr(module, "_SCATTER", np.uint64(0))
    table = np.random.default_rng(0).integers(-1, 3, (500, 4))
    rows, index = distinct_rows(list(table.T))
    assert rows == np.unique(table, axis=0).tolist()
    assert np.array_equal(np.array(rows)[index], table)


def test_no_rows_have_no_distinct_rows():
    rows, index = distinct_rows([np.zeros(0, np.int64)] * 2)
    assert (rows, len(index)) == ([], 0)
