import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from priorsweep.plugin.loading import load_registry
from tools.commands import Shell, priorsweep

GITHUB = Path(".github/workflows/priorsweep.yml")


@pytest.mark.parametrize("family", load_registry().families.items)
def test_every_starter_runs_and_its_check_holds(family):
    priorsweep("init", family)
    assert "holds in all 21 cells" in priorsweep("run", "specs", "--report", "none")


def test_the_commented_source_works_when_uncommented():
    priorsweep("init", "gamma-poisson", "--spec", "rates.toml")
    text = Path("rates.toml").read_text().replace("events = 20\nexposure = 4\n", "")
    for key in ("file", "columns", "by"):
        text = text.replace(f"# {key} =", f"{key} =")
    Path("rates.toml").write_text(text)
    Path("data.csv").write_text("site,my_events,my_exposure\nA,20,4\nB,30,4\n")
    assert "42 rows" in priorsweep("run", "rates.toml", "--report", "none")


def test_nothing_is_written_if_any_file_exists():
    Path(".gitlab-ci.yml").write_text("mine")
    assert "exists already" in priorsweep("init", "--ci", "gitlab", exits=2)
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [
        (".gitlab-ci.yml", "mine")
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("beta-binomal", 'Did you mean "beta-binomial"'),
        ("--spec a.yaml", "end its name in .toml"),
        ("--install ./here", "Add --ci"),
        ("--ci github --install priorsweep", "Give a git URL"),
        ("--ci github --spec ../a.toml", "outside this folder"),
        ("--ci github --install './${{ x }}'", "plain URL or path"),
    ],
)
def test_refusals(arguments, message):
    assert message in priorsweep("init", *shlex.split(arguments), exits=2)
    assert not list(Path().iterdir())


@pytest.mark.parametrize("install", [[], ["--install", "https://example.org/a b/priorsweep.git"]])
def test_actionlint_accepts_the_workflow(install):
    if not shutil.which("actionlint") and not os.environ.get("CI"):
        pytest.skip("actionlint is not on PATH")
    priorsweep("init", "--ci", "github", *install)
    assert ("EDIT" in GITHUB.read_text()) != bool(install)
    assert ("'git+https://example.org/a b/" in GITHUB.read_text()) == bool(install)
    subprocess.run(["actionlint", GITHUB], check=True)


def github_steps():
    steps = YAML(typ="safe").load(GITHUB)["jobs"]["sweep"]["steps"]
    return [step["run"] for step in steps if "run" in step], steps[-1]["with"]["path"]


def gitlab_steps():
    job = YAML(typ="safe").load(Path(".gitlab-ci.yml"))["priorsweep"]
    steps = [*job["before_script"], *job["script"], *job["after_script"]]
    return steps, job["artifacts"]["paths"][0]


@pytest.mark.parametrize(("service", "read"), [("github", github_steps), ("gitlab", gitlab_steps)])
def test_the_shell_steps_fail_with_a_check_and_keep_the_reports(service, read, tmp_path):
    priorsweep("init", "--spec", "my specs/coin.toml", "--ci", service, "--install", "./a clone")
    priorsweep("run", "my specs", "--report", "none")
    spec, summary = Path("my specs/coin.toml"), tmp_path / "summary.md"
    spec.write_text(spec.read_text().replace("successes = 13", "successes = 9"))
    (install, run, compare), kept = read()
    shell = Shell(tmp_path / "environment")

    # The environment has priorsweep already, so pip's arguments are only shown.
    assert shell(f'python() {{ printf "%s," "$@"; }}\n{install}') == "-m,pip,install,./a clone,"
    shell(run, exits=1, GITHUB_STEP_SUMMARY=str(summary))
    log = shell(compare, GITHUB_STEP_SUMMARY=str(summary))
    assert "probably_above flipped" in (summary.read_text() if service == "github" else log)
    assert {"report.html", "junit.xml"} <= {path.name for path in Path(kept, "coin").iterdir()}
