"""Spec files: their forms, their limits, and the lines that errors name."""

import copy
import random
import tomllib
from textwrap import dedent

import pytest

import priorsweep
from asking import ROOT
from priorsweep import SpecError

TOML = """\
family = "beta-binomial"
prior = "flat"
[data]
successes = 7
trials = 10
[summaries]
m = "mean(theta)"
"""
YAML = """\
family: beta-binomial
prior: flat
data:
  successes: 7
  trials: 10
summaries:
  m: mean(theta)
"""


@pytest.fixture
def run_file(tmp_path):
    def run_file(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return priorsweep.run(tmp_path / name)

    return run_file


@pytest.mark.parametrize(("name", "text"), [
    ("a.toml", "\ufeff" + TOML.replace("\n", "\r\n")),
    ("A.YML", "\ufeff---\n" + YAML.replace("\n", "\r\n")),
    ("a.yaml", YAML.replace("10", "0xA") + dedent("""\
        title: 2024
        sweep:
        hypotheses: {any: }
    """)),
    ("a.yaml", YAML.replace("7", "7e0").replace("10", "010")),
    ("a.yaml", YAML + dedent("""\
        hypotheses:
          null: theta == 0.5
          no: &same {where: theta > 0.5}
          on: {<<: *same, why: again}
    """)),
])  # fmt: skip
def test_forms_of_one_spec(run_file, name, text):
    assert run_file(name, text).table["m"][0] == pytest.approx(8 / 12)


@pytest.mark.parametrize(("name", "text", "line", "words"), [
    ("a.toml", TOML.replace("trials", "trails"), 5, 'Did you mean "trials"'),
    ("a.yaml", YAML.replace("trials", "trails"), 5, 'Did you mean "trials"'),
    ("a.toml", TOML.replace("= 7", "= true"), 4, "must be a number"),
    ("a.toml", TOML.replace("= 7", "= 7.5"), 4, "whole number"),
    ("a.toml", TOML.replace('"flat"', "flat"), 2, "quotes"),
    ("a.toml", TOML + 'm = "1"\n', 8, "twice"),
    ("a.yaml", YAML + "  m: 1\n", 8, "twice"),
    ("a.yaml", YAML + "title: !!python/name:os.system\n", 8, "tags"),
    ("a.toml", "spec_version = 2\n" + TOML, 1, "version 1"),
    ("a.toml", dedent('''\
        description = """
        [data]
        """
    ''') + TOML.replace("mean", "meen"), 10, '"mean"'),
    ("a.toml", dedent("""\
        family = "beta-binomial"
        [[prior.mixture]]
        weight = 0.5
        flat = {}
        [[prior.mixture]]
        weight = 0.5
        beta = { a = 1, c = 1 }"""), 7, '"c"'),
    ("a.toml", dedent("""\
        family = "beta-binomial"
        prior.mixture = [
          { weight = 1, flat = {} }, # one
          { weight = -1, flat = {} },
        ]"""), 4, "0 to 1"),
    ("a.yaml", YAML + "checks: {c: max(m, 1) > 0}\n", 8, "Put it in quotes"),
    ("a.yaml", YAML + dedent("""\
        hypotheses:
          h.prior.beta: {a: 1, b: 1}
    """), 9, "no dotted keys"),
    ("a.toml", TOML + "\u03b8 = 1\n", 8, "key in quotes"),
    ("a.toml", TOML.replace("= 7", "= .7"), 4, "Write 0.5"),
    ("a.toml", TOML.replace("= 10", '= 10\ntitle = "x"'), 6, "above the first"),
    ("a.toml", TOML.encode() + b"# caf\xe9", 8, "UTF-8"),
])  # fmt: skip
def test_a_mistake_has_its_line(run_file, name, text, line, words):
    with pytest.raises(SpecError, match=rf"{name}:{line}: .*{words}"):
        run_file(name, text)


def test_several_mistakes_in_one_go(run_file):
    with pytest.raises(SpecError) as caught:
        run_file("a.toml", TOML.replace("flat", "flatt").replace("trials", "trails"))
    assert [problem.line for problem in caught.value.problems] == [2, 5]


BOMB = "a0: &a0 [1, 1, 1]\n" + "".join(
    f"a{i}: &a{i} [{', '.join([f'*a{i - 1}'] * 10)}]\n" for i in range(1, 12)
)


@pytest.mark.parametrize(("name", "text", "words"), [
    ("a.toml", "#" * 1_000_001, "1 MB"),
    ("a.toml", "a = " + "[" * 40 + "]" * 40, "32 levels"),
    ("a.toml", "a = " + "[" * 40_000 + "]" * 40_000, "32 levels"),
    ("a.toml", "a." * 50_000 + "a = 1", "32 levels"),
    ("a.yaml", "a: " + "[" * 40_000 + "]" * 40_000, "32 levels"),
    ("a.yaml", "a: [" + "1, " * 100_001 + "]", "100,000 YAML nodes"),
    ("a.yaml", BOMB, "100,000 YAML nodes"),
    ("a.yaml", "a: &a [*a]", "alias"),
    ("a.toml", TOML + dedent("""\
        [sweep]
        a = { from = 0, to = 1, step = 1e-200 }
    """), "1e9"),
], ids=range(9))  # fmt: skip
def test_limits(run_file, name, text, words):
    with pytest.raises(SpecError, match=words):
        run_file(name, text)


def test_any_change_to_a_spec_gives_a_result_or_a_clear_error(monkeypatch):
    monkeypatch.chdir(ROOT / "specs")
    names = [
        "coin_update",
        "mrsa",
        "weight",
        "wlan_cards",
        "elicitation",
        "hospital_watch",
        "borrowing",
    ]
    specs = [tomllib.loads((ROOT / "specs" / f"{name}.toml").read_text()) for name in names]
    junk = [
        None,
        True,
        0,
        -1,
        0.5,
        1e308,
        float("inf"),
        float("nan"),
        10**400,
        "",
        "x",
        "theta",
        [],
        [1],
        ["x"],
        {},
        {"a": 1},
    ]
    chooser, refused = random.Random(2), 0

    def places(value):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key]) if isinstance(value[key], dict | list) else ()

    for _ in range(400):
        spec = copy.deepcopy(chooser.choice(specs))
        parent, key = chooser.choice(list(places(spec)))
        parent.pop(key) if chooser.random() < 0.1 else parent.__setitem__(key, chooser.choice(junk))
        try:
            priorsweep.validate(spec)
        except SpecError:
            refused += 1
    assert 200 < refused < 400
