"""What a run says of its progress."""

import io
import re
import sys

from asking import COIN, run
from priorsweep.cli import terminal
from priorsweep.cli.terminal import SlowRunNotice

SWEEP = """
sweep.a = { from = 0.5, to = 500, points = 11, scale = "log" }
checks.weak = "evidence < 1"
"""


def test_progress_goes_on_through_the_search():
    reports = []
    run(COIN + SWEEP, jobs=1, progress=lambda *report: reports.append(report))
    done, totals = zip(*reports, strict=True)
    assert done[:2] == (0, 11)
    assert totals[0] > 100  # the search is counted before the table begins
    assert len(reports) > 5
    assert list(done) == sorted(done)
    assert all(0 <= so_far <= total for so_far, total in reports)
    assert done[-1] == totals[-1]


def notices(capsys, *reports):
    """Each report is the clock's reading, and the cells done of 1,000."""
    now = [0]
    notice = SlowRunNotice("slow.toml", lambda: now[0])
    for now[0], done in reports:
        notice(done, 1000)
    return capsys.readouterr().err.splitlines()


def test_a_run_of_minutes_says_so_once(capsys):
    (line,) = notices(capsys, (50, 0), (51, 1), (56, 10), (62, 20))
    assert line.startswith("slow.toml will take about 10 minutes more.")


def test_a_short_run_says_nothing(capsys):
    assert notices(capsys, (0, 0), (1, 1), (10, 200), (50, 1000)) == []


def test_the_notice_does_not_share_a_line_with_the_bar(monkeypatch):
    class Terminal(io.TextIOWrapper):
        def isatty(self):
            return True

    screen = Terminal(io.BytesIO(), encoding="latin-1", write_through=True)
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(terminal, "FIRST_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("CI", raising=False)
    with terminal.progress_bar("slow.toml") as progress:
        progress(1, 10**12)
    before = screen.buffer.getvalue().decode("latin-1").partition("slow.toml will take")[0]
    assert re.fullmatch(r"(\x1b\[\w*)*", before.rpartition("\r")[2])  # escape codes alone
