import datetime

import pytest

from data.reading import numbers, read, refusal
from priorsweep_sources import delimited


@pytest.fixture(autouse=True, params=[16, 4096])
def block(request, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK", request.param)


def column(cells):
    return "x,y\n" + "".join(f'"{cell}",1\n' for cell in cells.split("|"))


XY = {"x": "x", "y": "y"}


@pytest.mark.parametrize(
    ("cells", "data", "values"),
    [
        ("12,000|950|7|8|1,015,000", {}, [12000, 950, 7, 8, 1015000]),
        ("1.200|950|7|8|-1.200,50", {}, [1200, 950, 7, 8, -1200.5]),
        ("337,300.00|0.5", {}, [337300, 0.5]),
        ("1 200|2\u202f000,5", {}, [1200, 2000.5]),
        ("1'200|1.125", {}, [1200, 1.125]),
        ("12,34,567", {}, [1234567]),
        ("1,200", {"thousands": ","}, [1200]),
        ("1.200|3", {"thousands": "."}, [1200, 3]),
        ("26%|29.5 %|0|7%", {}, [0.26, 0.295, 0, 0.07]),
    ],
)
def test_numbers(tmp_path, cells, data, values):
    assert read(tmp_path, column(cells), columns=XY, **data).rows["x"].tolist() == values


@pytest.mark.parametrize(
    ("cells", "data", "line", "says"),
    [
        ("1,200|2,400", {}, 2, 'data.thousands = ","'),
        ("1,200.50|1.850,25", {}, 2, "data.thousands"),
        ("1.200,50", {"decimal": "."}, 2, "data.decimal"),
        ("1,200|1,5", {"thousands": ","}, 3, "data.decimal"),
        ("26%|27%|28%|26", {}, 5, "percent sign"),
        ("26|27|28|26%", {}, 5, "percent sign"),
    ],
)
def test_doubtful_numbers(tmp_path, cells, data, line, says):
    message = refusal(tmp_path, column(cells), columns=XY, **data)
    assert message.startswith(f"rows.csv:{line}: ") and says in message


def dated(days):
    return "on,events,days\n" + "".join(f"{day},{2**i},1\n" for i, day in enumerate(days.split()))


@pytest.mark.parametrize(
    ("days", "data", "events"),
    [
        ("01/02/2024 02/01/2024 25/03/2024", {}, [2, 3, 7]),
        ("01/02/2024 02/01/2024 03/25/2024", {}, [1, 3, 7]),
        ("01.02.2024 02.01.2024", {"dates": "day first"}, [2, 3]),
        ("1/2/68 2/1/69", {"dates": "month first"}, [2, 3]),
    ],
)
def test_dates(tmp_path, days, data, events):
    steps = read(tmp_path, dated(days), cumulative=True, order_by="on", **data)
    assert numbers(steps)["events"] == events


@pytest.mark.parametrize(
    ("days", "data", "line"),
    [
        ("01/02/2024 02/01/2024", {}, 2),
        ("01/02/2024 25/03/2024 03/25/2024", {}, 2),
        ("25/03/24", {}, 2),
        ("01/02/2024 03/25/2024", {"dates": "day first"}, 3),
    ],
)
def test_doubtful_dates(tmp_path, days, data, line):
    message = refusal(tmp_path, dated(days), cumulative=True, order_by="on", **data)
    assert message.startswith(f"rows.csv:{line}: ") and "data.dates" in message


def test_a_filter_reads_dates_in_the_order_of_the_column(tmp_path):
    rows = dated("01/02/2024 02/01/2024 25/03/2024")
    result = read(tmp_path, rows, where={"on": datetime.date(2024, 1, 2)})
    assert (numbers(result)["events"], result.warnings) == ([2], [])
