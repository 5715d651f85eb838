"""`run --changed` skips a spec only if a run would give its stored results again."""

import shutil
import sqlite3
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

import pytest

from tools.commands import ROOT, priorsweep

COLUMNS = 'columns = { successes = "k", trials = "n" }'
FILES = {
    "specs/rate.toml": f"""extends = "../team/house.toml"
summaries.mean = "mean(theta)"
checks.low = "mean < limit"
[prior]
beta = {{ a = 1, b = 1 }}
history = {{ file = "old.csv", {COLUMNS} }}
""",
    "team/house.toml": f"""extends = "base.yaml"
data = {{ file = "days/*.csv", {COLUMNS} }}
report = {{ template = "page.md.j2", formats = ["md"] }}
""",
    "team/base.yaml": "family: beta-binomial\nvalues: { limit: 0.9 }\n",
    "team/days/1.csv": "k,n\n1,4\n",
    "team/days/2.csv": "k,n\n2,5\n",
    "team/page.md.j2": '{% include "fo" ~ "ot.md" %}{% include "more.md" ignore missing %}\n',
    "team/foot.md": "A footer\n",
    "specs/old.csv": "k,n\n3,9\n",
}
RATE = 'family = "beta-binomial"\nsummaries.mean = "mean(theta)"\nreport.formats = ["junit"]\n'
PLUGIN = """from priorsweep.plugin import ReportFormat, hookimpl
API_VERSION = 1
@hookimpl
def priorsweep_reports():
    return [ReportFormat("txt", lambda results: {})]
"""


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def append(name, text="\n"):
    with Path(name).open("a") as file:
        file.write(text)


def skips(*options, exits=0):
    output = priorsweep("run", "specs", "--changed", *options, exits=exits)
    assert ("rate.toml: unchanged" in output) != ("Wrote" in output)
    return "unchanged" in output


def reruns_once(*options):
    return not skips(*options) and skips(*options)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("project"))
        write(FILES)
        priorsweep("run", "specs")
    return folder


@pytest.fixture
def project(finished, tmp_path):
    """A copy of a project that has been run, in another place and with other times."""
    shutil.copytree(finished, tmp_path, dirs_exist_ok=True, copy_function=shutil.copy)
    assert skips()


@pytest.mark.parametrize("name", FILES)
def test_a_change_to_any_file_is_rerun(project, name):
    append(name)
    assert reruns_once()


def test_other_files_for_a_pattern_or_a_template_are_rerun(project):
    write({"team/days/3.csv": "k,n\n0,7\n"})
    assert not skips()
    Path("team/days/3.csv").rename("team/days/4.csv")
    assert not skips()
    Path("team/days/4.csv").unlink()
    assert not skips()
    write({"team/more.md": "More"})
    assert reruns_once()


def test_other_settings_or_formats_are_rerun(project):
    assert reruns_once("--set", "limit=0.8")
    assert not skips("--set", "limit=0.7")
    assert not skips()
    assert skips("--report", "md", "--jobs", 1)
    assert reruns_once("--report", "junit")


@pytest.mark.parametrize("library", ["scipy", "jinja2", "fastexcel"])
def test_another_version_of_a_library_is_rerun(project, monkeypatch, library):
    monkeypatch.setattr(
        "priorsweep.project.changed.version",
        lambda name: "99" if name == library else version(name),
    )
    assert reruns_once()


@pytest.mark.parametrize("package", ["priorsweep", "a_plugin"])
def test_another_version_of_priorsweep_or_a_plugin_is_rerun(project, monkeypatch, package):
    (installed,) = Path(pytest.__file__).parents[1].glob("priorsweep-*.dist-info")
    info = Path(f"site/{package}-1.dist-info")
    if package == "priorsweep":
        shutil.copytree(installed, info)
    else:
        points = "[priorsweep]\nits = a_plugin\n"
        write({"site/a_plugin.py": PLUGIN, info / "entry_points.txt": points})
    monkeypatch.syspath_prepend(Path("site").absolute())
    for number in (98, 99):
        info = info.rename(f"site/{package}-{number}.dist-info")
        write({info / "METADATA": f"Metadata-Version: 2.1\nName: {package}\nVersion: {number}\n"})
        assert reruns_once()


@pytest.mark.parametrize("name", ["results.json", "stamp.json", "table.parquet", "table.csv", "report.md"])  # fmt: skip
def test_a_damaged_or_incomplete_folder_is_rerun(project, name):
    whole = (path := Path("results/rate", name)).read_bytes()
    for damage in (path.unlink, lambda: path.write_bytes(whole[:-3] + b"???")):
        damage()
        assert not skips()
        assert path.read_bytes() == whole


def test_an_edited_verdict_is_rerun(project):
    path = Path("results/rate/results.json")
    path.write_text(path.read_text().replace('"holds": true', '"holds": false'))
    assert not skips()


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_the_results_of_a_release_are_rerun(project, release):
    shutil.rmtree("results/rate")
    shutil.copytree(min((ROOT / "tests/releases" / release / "results").glob("*/")), "results/rate")
    assert reruns_once()


def test_each_arm_has_its_own_file():
    arms = 'arms = { a.data.file = "a.csv", b.data.file = "b.csv" }'
    spec = f'family = "beta-binomial"\nprior = "flat"\nreport.formats = []\ndata.{COLUMNS}\n{arms}'
    write({"specs/rate.toml": spec, "specs/a.csv": "k,n\n1,4\n", "specs/b.csv": "k,n\n2,5\n"})
    assert reruns_once()
    write({"specs/b.csv": "k,n\n1,4\n", "specs/a.csv": "k,n\n2,5\n"})
    assert reruns_once()


def test_a_change_to_similar_groups_is_rerun():
    spec = f"""{RATE}data = {{ successes = 2, trials = 9 }}
hyperpriors.a.gamma = {{ shape = 4, rate = 2 }}
prior.beta = {{ a = "a", b = 5 }}
prior.similar = {{ file = "others.csv", by = ["g"], {COLUMNS} }}
"""
    write({"specs/rate.toml": spec, "specs/others.csv": "g,k,n\na,1,4\nb,2,7\n"})
    assert reruns_once()
    append("specs/others.csv", "c,1,9\n")
    assert reruns_once()


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_a_commit_to_sqlite_is_rerun_even_before_it_reaches_the_file(journal):
    data = f'data = {{ sqlite = "a.db", query = "select * from t", {COLUMNS} }}'
    write({"specs/rate.toml": f'{RATE}prior = "flat"\n{data}'})
    with closing(sqlite3.connect("specs/a.db")) as database:
        database.executescript(
            f"pragma journal_mode = {journal}; create table t (k, n); insert into t values (1, 4)"
        )
    assert reruns_once()
    with closing(sqlite3.connect("specs/a.db")) as database:
        database.executescript("insert into t values (2, 5)")
        assert not skips()
    assert skips()


def test_a_renamed_folder_of_an_absolute_pattern_is_rerun(tmp_path):
    data = f'data = {{ file = "{tmp_path.as_posix()}/*/*.csv", by = ["file"], {COLUMNS} }}'
    write({"specs/rate.toml": f'{RATE}prior = "flat"\n{data}'})
    write({"may/a.csv": "k,n\n1,4\n", "old/b.csv": "k,n\n2,5\n"})
    priorsweep("run", "specs", "--changed", "--out", "out/deep")
    Path("may").rename("june")
    priorsweep("run", "specs", "--changed", "--out", "out/deep")
    assert "june/a.csv" in Path("out/deep/rate/table.csv").read_text()


def test_a_duckdb_query_is_always_run():
    pytest.importorskip("duckdb")
    data = f'data = {{ duckdb = ":memory:", query = "select 1 as k, 4 as n", {COLUMNS} }}'
    write({"specs/rate.toml": f'{RATE}prior = "flat"\n{data}'})
    assert not skips() and not skips()


def test_a_skipped_spec_keeps_its_verdict_everywhere_and_is_not_compiled(project, monkeypatch):
    """With the history there are 6 of 18, so the mean is 7 / 20."""
    shutil.copy("specs/rate.toml", "specs/twin.toml")
    options = ["specs", "--changed", "--set", "limit=0.3", "--report", "md,junit"]
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "first.md")
    priorsweep("run", *options, exits=1)
    written = {path: path.read_bytes() for path in Path("results").rglob("*.*")}
    Path("results/index.md").unlink()
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "second.md")
    monkeypatch.delattr("priorsweep.api.run")
    output = priorsweep("run", *options, exits=1)
    assert "Ran 0 of 2 specs, and skipped 2.\nA check failed in rate and twin." in output
    assert "::error file=specs/rate.toml,line=3::low" in output
    assert {path: path.read_bytes() for path in Path("results").rglob("*.*")} == written
    summary = Path("second.md").read_text()
    assert "0.35" in summary and summary.replace(": unchanged", "") == Path("first.md").read_text()


@pytest.mark.parametrize("source", ["t where day < date('now')", "t where day < date()", "recent"])
def test_a_sqlite_query_that_reads_the_clock_is_always_run(source):
    data = f'data = {{ sqlite = "a.db", query = "select * from {source}", {COLUMNS} }}'
    write({"specs/rate.toml": f'{RATE}prior = "flat"\n{data}'})
    view = "create view recent as select * from t where day < current_date" * (source == "recent")
    with closing(sqlite3.connect("specs/a.db")) as database:
        database.executescript(
            f"create table t (k, n, day); insert into t values (1, 4, '2020-01-01'); {view}"
        )
    assert not skips()
    assert not skips()
