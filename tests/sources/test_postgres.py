"""Against a real server, which the tests start on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from data.reading import numbers, observed, refusal

PASSWORD = "hunter2-secret"
SCHEMA = """
create type kind as enum ('a', 'b');
create sequence counter;
create table stays (ward text, kind kind, day date, events int, days numeric);
insert into stays values
    ('007', 'a', '2024-02-01', 3, 10), ('NA', 'b', '2024-01-02', 7, 2.5),
    ('007', 'a', '2024-01-03', 2, 5);
create function wipe() returns int language sql as 'delete from stays returning 1';
"""


@pytest.fixture(scope="module")
def server():
    programs = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not programs:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL is not installed")
    user = "postgres" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder, socket.socket() as probe:

        def run(program, *arguments):
            command = [programs[-1].with_name(program), *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        if user:
            shutil.chown(folder, user)
        Path(folder, "password").write_text(PASSWORD)
        run("initdb", "-D", "db", "-U", "analyst", "-A", "md5", "--pwfile=password", "--no-sync")
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()
        run("pg_ctl", "start", "-D", "db", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k '' -F")
        try:
            url = f"postgresql://analyst:{PASSWORD}@127.0.0.1:{port}/postgres"
            run("psql", url, "-c", SCHEMA)
            yield url
        finally:
            run("pg_ctl", "stop", "-D", "db", "-m", "immediate")


@pytest.fixture
def url(server, monkeypatch):
    monkeypatch.setenv("STAYS", server)
    return server


def stays(query="select * from stays; -- all", **data):
    return observed(Path(), database_env="STAYS", query=query, **data)


def test_rows_of_every_type_are_read_exactly(url):
    result = stays(by=["ward", "kind"], cumulative=True, order_by="day")
    assert result.units.rows() == [("007", "a", 1), ("007", "a", 2), ("NA", "b", 1)]
    assert numbers(result) == {"events": [2, 5, 7], "exposure": [5, 15, 2.5]}
    assert numbers(stays("select 1 as events, 1 / 3::float8 as days"))["exposure"] == [1 / 3]


def test_provenance_hashes_the_rows_and_holds_no_secret(url):
    provenance = stays().provenance
    assert provenance["source"] == "STAYS" and PASSWORD not in str(provenance)
    assert provenance["sha256"] == stays("table stays").provenance["sha256"]
    assert provenance["sha256"] != stays("table stays limit 2").provenance["sha256"]


@pytest.mark.parametrize(
    "query",
    [
        "delete from stays returning *",
        "with gone as (delete from stays returning *) select * from gone",
        "select wipe() as events, 1 as days",
        "select nextval('counter') as events, 1 as days",
        "commit; delete from stays; select * from stays",
        "select 1) as query; commit; delete from stays; select * from (table stays",
        "select 1) as query) to stdout; commit; delete from stays; copy (select * from (select 1",
        "select set_config('transaction_read_only', 'off', true), wipe() as events, 1 as days",
    ],
)
def test_a_query_cannot_write(url, query):
    assert "read-only" in refusal(Path(), database_env="STAYS", query=query)
    assert stays().provenance["rows_read"] == 3


def test_a_query_that_fails_midway_gives_no_result(url):
    query = "select 1 as events, 1 / (3000 - n) as days from generate_series(1, 3000) as n"
    assert "division by zero" in refusal(Path(), database_env="STAYS", query=query)


@pytest.mark.parametrize("password", ["wrong-hunter2", "hunter2%zz", "hunter2 x"])
def test_a_failed_connection_does_not_show_the_password(url, monkeypatch, capfd, password):
    monkeypatch.setenv("STAYS", url.replace(PASSWORD, password))
    message = refusal(Path(), database_env="STAYS", query="table stays")
    assert "could not connect" in message and "hunter2" not in message + str(capfd.readouterr())


def test_a_failed_query_does_not_show_the_password(url):
    assert PASSWORD not in refusal(Path(), database_env="STAYS", query=f"select '{PASSWORD}'::int")


@pytest.mark.parametrize("name", ["OTHER", "UNSET_VARIABLE", "postgresql://a:hunter2@127.0.0.1/b"])
def test_only_a_variable_that_holds_a_url_is_used(monkeypatch, name):
    monkeypatch.setenv("OTHER", "hunter2")
    message = refusal(Path(), database_env=name, query="select 1")
    assert "data.database_env" in message and "hunter2" not in message
