import re
import shlex
from pathlib import Path

from ruamel.yaml import YAML

from tools.commands import ROOT, Shell, follow, priorsweep


def test_the_walk_from_a_first_spec_to_a_schedule(tmp_path):
    shell = Shell(tmp_path / "environment")

    def run(command, exits):
        program, *arguments = shlex.split(command)
        if program == "priorsweep" and ">" not in arguments:
            return priorsweep(*arguments, exits=exits)
        return shell(command, exits)

    follow("ci.md", run)
    assert Path("priorsweep.schema.json").read_text().startswith("{")


def test_the_pre_commit_hook_validates_specs_alone():
    (hook,) = YAML(typ="safe").load(ROOT / ".pre-commit-hooks.yaml")
    names = ["specs/a.toml", "specs/b.yml", "pyproject.toml", "specs/data/c.yaml", "specs/d.csv"]
    assert [name for name in names if re.search(hook["files"], name)] == names[:2]
    program, *arguments = hook["entry"].split()
    assert program == "priorsweep"
    priorsweep(*arguments, ROOT / "specs/euro_coin.toml")
    Path("wrong.toml").write_text('family = "beta-binomal"\n')
    assert "wrong.toml:1" in priorsweep(*arguments, "wrong.toml", exits=2)
