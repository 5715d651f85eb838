import pytest

from data.reading import read, refusal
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
        ("N,A,1,10 / N,B,2,25 / N,Total,3,36", {}),
        ("N,Total knee,2,25 / N,Partial knee,2,25", {}),
        ("N,A,1,1 / N,B,2,1 / N,Total knee,3,1 / N,C,9,1", {"columns": {"events": "events"}}),
        ("N,A,1,10 / N,B,2,25 / ,Total,3,35", {"exclude": {"ward": "Total"}}),
        ("N,A,1,10 / N,B,2,25 / ,Total,3,35", {"where": {"ward": "Total"}}),
        ("N,A,1,10 / N,B,2,25 / S,Total,3,35", {"where": {"region": "S"}}),
        ("N,Total,1,1 / N,Part,1,1 / N,Total,0,1 / N,Part,0,1", {"columns": {"outcome": "events"}}),
    ],
)
def test_an_honest_row_is_kept(tmp_path, rows, data):
    assert read(tmp_path, table(rows), **data).provenance["rows_kept"]


def test_a_row_that_is_only_called_total_draws_a_warning(tmp_path):
    [warning] = read(tmp_path, table("N,A,1,10 / N,B,2,25 / ,Total,4,35")).warnings
    assert warning.startswith("rows.csv:4: ")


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
