"""The catalogue that release 0.1.0 wrote. tests/release/ serves and reviews it too."""

import json
import sqlite3
from contextlib import closing

import pytest

from tests.release.test_review_and_server import UPLOADS, unpacked
from traceanalyzer.errors import InputError
from traceanalyzer.review.catalog import Catalog
from traceanalyzer.review.folder import review_folder
from traceanalyzer.review.migration import to_version_2
from traceanalyzer.review.options import Options


def query(path, statement):
    with closing(sqlite3.connect(path)) as catalog, catalog:
        return catalog.execute(statement).fetchall()


def layout(path):
    columns = "SELECT t.name, c.name, c.type, c.pk FROM sqlite_master t, pragma_table_info(t.name) c ORDER BY 1, c.cid"
    return query(path, "PRAGMA user_version"), query(path, columns)


def test_it_gets_the_layout_of_a_new_one_and_keeps_its_rows(tmp_path):
    old = unpacked(tmp_path, "0.1.0")[1] / "catalog.sqlite"
    analyses = query(old, "SELECT * FROM analyses")
    assert layout(old)[0] == [(1,)]
    with closing(Catalog(old)) as catalog, closing(Catalog(tmp_path / "new.sqlite")):
        assert [upload.id for upload in reversed(catalog.uploads())] == [upload["id"] for upload in UPLOADS["0.1.0"]]
    assert layout(old) == layout(tmp_path / "new.sqlite")
    for (*facts, entries), (*kept, migrated) in zip(analyses, query(old, "SELECT * FROM analyses"), strict=True):
        migrated = json.loads(migrated)
        for finding in (one for entry in migrated if entry["diagnosis"] for one in entry["diagnosis"]["findings"]):
            assert finding.pop("expected") == sum(finding["saving"]) / 2
        assert (kept, migrated) == (facts, json.loads(entries))


def test_one_that_release_0_2_took_over_gets_expected_savings_too(tmp_path):
    old = unpacked(tmp_path, "0.1.0")[1] / "catalog.sqlite"
    with closing(sqlite3.connect(old)) as connection:
        to_version_2(connection)
    Catalog(old).close()
    assert query(old, "SELECT count(*) FROM analyses WHERE entries LIKE '%\"expected\"%'") != [(0,)]


def test_a_migration_that_fails_changes_nothing(tmp_path):
    old = unpacked(tmp_path, "0.1.0")[1] / "catalog.sqlite"
    query(old, "CREATE TABLE refusals (in_the_way)")
    before = layout(old), query(old, "SELECT * FROM notes")
    with pytest.raises(InputError, match="cannot be used"):
        Catalog(old)
    assert (layout(old), query(old, "SELECT * FROM notes")) == before


@pytest.mark.parametrize("names_known", [True, False])
def test_its_reports_outlast_an_empty_folder(tmp_path, names_known):
    _, answers = unpacked(tmp_path, "0.1.0")
    query(answers / "catalog.sqlite", "DELETE FROM files")
    if names_known:
        query(
            answers / "catalog.sqlite",
            f"INSERT INTO files VALUES (CAST('a.txt' AS BLOB), '', '{UPLOADS['0.1.0'][1]['sha256']}')",
        )
    (tmp_path / "down").mkdir()
    (kept,) = review_folder(tmp_path / "down", answers, Options()).kept
    assert kept.name == "a.txt" if names_known else kept.name.startswith("earlier file")
    assert (answers / kept.report).is_file()
