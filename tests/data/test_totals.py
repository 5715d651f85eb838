import numpy as np
import pytest

from data.reading import numbers, read, refusal
from priorsweep_sources import delimited


def table(rows):
    return "region,ward,events,days\n" + rows.replace(" / ", "\n")


@pytest.mark.parametrize("block", [24, 4096])
@pytest.mark.parametrize(
    ("rows", "data", "line"),
    [
        ("N,A,1,10 / N,B,2,25 / ,Total,3,35", {}, 4),
        ("N,A,1,10 / ,TOTAL:,1,10", {}, 3),
        (",All wards,3,35 / N,A,1,10 / N,B,2,25", {"by": ["ward"]}, 2),
        ("N,A,1,10.04 / N,B,2,25.04 / Grand total,,3,35.1", {}, 4),
        ("N,A,1,10 / N,B,2,25 / N,Subtotal,3,35 / S,C,5,50", {}, 4),
        ("N,A,1,10 / N,B,2,25 / ,N total,3,35 / S,C,5,50 / ,S total,5,50", {}, 4),
        ("N,A,1,10 / S,A,5,50 / N,B,2,25 / N,Total,3,35 / S,Total,5,50", {"by": ["region"]}, 5),
        ("N,A,1,10 / N,B,2,25 / N,Total,3,35 / S,C,5,50", {"where": {"region": "N"}}, 4),
        ("N,A,1,10 / N,B,2,25 / N,C,4,5 / ,Total,7,40", {"exclude": {"ward": "A"}}, 5),
        ("N,A,1, / N,B,2,25 / N,C,4,5 / ,Total,7,30", {"missing": "drop"}, 5),
        (",N pooled,3,35 / ,S pooled,5,50 / N,A,1,10 / S,C,5,50 / N,B,2,25", {}, 2),
        ("All,A,1,10 / All,B,2,25 / All,Total,3,35", {}, 4),
        ("N,A,1,10 / N,B,2,25 / ,Total,3,35", {"where": {"ward": ["A", "B", "Total"]}}, 4),
        ("N,A,1,10 / N,B,2,10 / N,Total,3,10", {}, 4),
        ("N,A,1,10 / N,Sub-total:,9,9", {}, 3),
        ("N,Total knee,1,10 / N,Hip,2,25 / ,Total,3,35", {}, 4),
    ],
)
def test_a_total_is_refused_with_its_line(tmp_path, monkeypatch, rows, data, line, block):
    monkeypatch.setattr(delimited, "BLOCK", block)
    message = refusal(tmp_path, table(rows), **data)
    assert message.startswith(f"rows.csv:{line}: ") and "data.exclude = {" in message


@pytest.mark.parametrize(
    ("rows", "data"),
    [
        ("N,A,1,10 / N,B,2,25 / N,C,3,35", {}),
        ("N,A,1,10 / N,B,2,25 / N,Totally Kids,3,35", {}),
        ("N,A,1,10 / N,B,2,25 / N,Total,3,35", {"totals": "keep"}),
        ("N,A,1,10 / N,B,2,25 / N,Total,4,36", {"by": ["ward"]}),
        ("N,A,11,10 / N,B,12,25 / N,England,23,35", {"by": ["ward"]}),
        ("N,A,25,90 / N,B,0,0 / N,C,25,90", {}),
        ("N,Total knee,2,25 / N,Partial knee,2,25", {}),
        ("N,A,1,1 / N,B,2,1 / N,Total knee,3,1 / N,C,9,1", {"columns": {"events": "events"}}),
        ("N,A,1,10 / N,B,2,25 / ,Total,3,35", {"exclude": {"ward": "Total"}}),
        ("N,A,1,10 / N,B,2,25 / ,Total,3,35", {"where": {"ward": "Total"}}),
        ("N,A,1,10 / N,B,2,25 / S,Total,3,35", {"where": {"region": "S"}}),
    ],
)
def test_an_honest_row_is_kept(tmp_path, rows, data):
    assert read(tmp_path, table(rows), **data).provenance["rows_kept"]


@pytest.mark.parametrize("block", [24, 4096])
@pytest.mark.parametrize(
    ("rows", "data", "lines", "events"),
    [
        (",England,30,350 / N,A,10,100 / N,B,20,250", {}, "line 2", [30]),
        ("N,A,10,10.04 / ,,30,35.1 / N,B,20,25.04", {}, "line 3", [30]),
        (",UK,37,400 / N,A,10,100 / N,B,20,250 / N,C,7,50", {"exclude": {"ward": "C"}}, "line 2", [30]),
        ("N,M,11,51 / N,F,12,53 / N,Both,23,104 / S,M,14,57 / S,F,15,59 / S,Both,29,116 / ,UK,52,220",
         {}, "lines 4, 7 and 8", [52]),
        ("N,M,11,51 / S,M,14,57 / N,F,12,53 / S,F,15,59 / N,Both,23,104 / S,Both,29,116",
         {"by": ["region"]}, "lines 6 and 7", [23, 29]),
        ("N,A,1,10 / N,B,2,10 / N,Total,3,10 / ,Total,3,", {"by": ["region"]}, "lines 4 and 5", [3]),
    ],
)  # fmt: skip
def test_totals_are_refused_or_dropped(tmp_path, monkeypatch, rows, data, lines, events, block):
    monkeypatch.setattr(delimited, "BLOCK", block)
    assert "total" in refusal(tmp_path, table(rows), **data)
    result = read(tmp_path, table(rows), totals="drop", **data)
    assert numbers(result)["events"] == events
    assert result.warnings == [f'rows.csv: data.totals = "drop" left out {lines}.']


def test_coincidences_in_a_long_file_are_kept_and_a_total_among_them_is_found(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(delimited, "BLOCK", 4096)
    random = np.random.default_rng(1)
    days = random.choice([50, 100, 150, 200], 4000)
    events = random.poisson(0.3 * days)
    rows = [f"{count},{size}" for count, size in zip(events, days, strict=True)]
    assert numbers(read(tmp_path, "\n".join(["events,days", *rows])))["events"] == [events.sum()]
    rows.insert(2000, f"{events[2000:3000].sum()},{days[2000:3000].sum()}")
    assert refusal(tmp_path, "\n".join(["events,days", *rows])).startswith("rows.csv:2002: ")


@pytest.mark.parametrize("block", [20, 4096])
@pytest.mark.parametrize(
    ("rows", "lines"),
    [
        ("ward,events,days / A,3,5 / B,4,5 / ,7,10", [4]),
        ("events,days / 3,5 / 4,5 / 1,2 / 8,12", [5]),
        ("ward,events,days / A,3,5 / B,4,5 / C,7,10", []),
        ("ward,events,days / A,3,5 / B,4,5 / ,7,11", []),
        ("ward,events,days / A,3,5 / ,3,5", []),
        ("events,days / 1,5 / 1,5 / 2,10", []),
    ],
)
def test_an_unlabelled_last_row_of_sums_draws_a_warning(tmp_path, monkeypatch, rows, lines, block):
    monkeypatch.setattr(delimited, "BLOCK", block)
    warnings = read(tmp_path, rows.replace(" / ", "\n")).warnings
    assert [int(warning.split(":")[1]) for warning in warnings] == lines
