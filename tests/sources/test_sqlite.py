import sqlite3
from contextlib import closing

import pytest

from data.reading import numbers, observed, refusal

FILE = "a #1?.db"


@pytest.fixture(params=["delete", "wal"])
def folder(tmp_path, request):
    with closing(sqlite3.connect(tmp_path / FILE)) as database:
        database.executescript(
            f"pragma journal_mode = {request.param}; create table stays (ward, events, days);"
            "insert into stays values ('007', 3, 10), (7, '7', 2.5), ('007', 2, 5);"
        )
    return tmp_path


def test_cells_of_mixed_types_keep_their_values(folder):
    result = observed(folder, sqlite=FILE, query="select * from stays;", by=["ward"])
    assert result.units["ward"].to_list() == ["007", "7"]
    assert numbers(result) == {"events": [5, 7], "exposure": [15, 2.5]}
    assert result.provenance["query"] == "select * from stays;"


@pytest.mark.parametrize(
    "query",
    [
        "delete from stays returning *",
        "select * from stays; drop table stays",
        "attach '{}/new.db' as new",
        "vacuum into '{}/new.db'",
        "pragma user_version = 3",
    ],
)
def test_a_query_cannot_write(folder, query):
    before = (folder / FILE).read_bytes()
    assert "read-only" in refusal(folder, sqlite=FILE, query=query.format(folder))
    observed(folder, sqlite=FILE, query="select * from stays")
    assert [path.read_bytes() for path in folder.iterdir()] == [before]


@pytest.mark.parametrize(
    ("data", "says"),
    [
        ({"query": "select * from stay"}, "no such table"),
        ({"query": "select * from stays where 0"}, "no rows"),
        ({"query": "select null as events, 1 as days"}, 'row 1: "events" is missing'),
        ({"query": "select * from stays", "cumulative": True}, "needs order_by"),
    ],
)
def test_refusals(folder, data, says):
    assert says in refusal(folder, sqlite=FILE, **data)
