import datetime
import json
from decimal import Decimal
from zipfile import ZipFile

import polars as pl
import pytest
import xlsxwriter

from data.reading import numbers, observed, read, refusal

COLUMNS = {"ward": ["007", "NA", "007"], "events": [3, 7, 2], "days": [10, 20.25, 5]}
RECORDS = [dict(zip(COLUMNS, row, strict=True)) for row in zip(*COLUMNS.values(), strict=True)]
WANT = {"events": [5, 7], "exposure": [15, 20.25]}


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(RECORDS),
        "\ufeff" + json.dumps(RECORDS, indent=2),
        json.dumps({"version": 1, "rows": RECORDS}),
        json.dumps(COLUMNS),
        json.dumps({name: dict(enumerate(cells)) for name, cells in COLUMNS.items()}),
        json.dumps(dict(enumerate(RECORDS))),
        "\r\n\r\n".join(map(json.dumps, RECORDS)),
        "\n".join(map(json.dumps, RECORDS)).replace('"events": 7', '"Events": "7"'),
    ],
)
def test_json(tmp_path, text):
    assert numbers(read(tmp_path, text, file="a.json", by=["ward"])) == WANT


@pytest.mark.parametrize(
    ("text", "start"),
    [
        ('{"events": 1, "days": 1}\n\n{"events": NaN, "days": 1}', 'a.json:3: "events" is missing'),
        ('{"events": 1, "days": 1}\n{"events": 1,\n', "a.json:2: This is not valid JSON"),
        ('{"events": 1, "days": 1, "days": 2}', "a.json:1: 2 columns"),
        ('[{"events": 1, "days": 1}, {"events": 1}]', 'a.json: row 2: "days" is missing'),
        ('[{"events": [1], "days": 1}]', 'a.json: row 1: "events" is'),
        ('[{"events": 1}]', 'a.json: There is no column "days"'),
        ('{"events": {"0": 1}, "nights": {"0": 1}}', 'a.json: There is no column "days"'),
        (
            '{"events": {"a": 1, "b": 2, "Total": 3}, "days": {"b": 4, "a": 5, "Total": 9}}',
            'a.json: row 3: The row "Total" seems to be a total',
        ),
        ("[1, 2]", "a.json: The JSON is not one table"),
        pytest.param("[" * 100_000, "a.json:1: The JSON is nested", id="deep"),
    ],
)
def test_faulty_json(tmp_path, text, start):
    assert refusal(tmp_path, text, file="a.json").startswith(start)


@pytest.mark.parametrize(
    "ward",
    [
        pl.Series(["7", "9", "7"], dtype=pl.Categorical),
        pl.Series([7, 9, 7], dtype=pl.UInt8),
        pl.Series([7.0, 9.0, 7.0]),
    ],
)
def test_parquet_of_any_types(tmp_path, ward):
    days = pl.Series([Decimal("10.00"), Decimal("20.25"), Decimal("5.00")])
    rows = pl.DataFrame({"Ward": ward, "events": [3, 7, 2], "days": days, "tags": [[1]] * 3})
    rows.write_parquet(tmp_path / "a[1].parquet")
    result = observed(tmp_path, file="a[1].parquet", by=["ward"])
    assert (numbers(result), result.units["ward"].to_list()) == (WANT, ["7", "9"])


def test_parquet_dates_booleans_and_nan(tmp_path):
    dates = [datetime.date(2024, 1, day) for day in (9, 2, 5)]
    rows = pl.DataFrame({"on": dates, "ok": [True, False, True], "x": [1, float("nan"), 2.0]},
                        strict=False)  # fmt: skip
    rows.write_parquet(tmp_path / "a.parquet")
    data = {"file": "a.parquet", "columns": {"outcome": "ok"}}
    steps = observed(tmp_path, cumulative=True, order_by="on", exclude={"on": dates[2]}, **data)
    assert numbers(steps)["successes"] == [0, 1]
    message = refusal(tmp_path, file="a.parquet", columns={"value": "x"})
    assert message.startswith('a.parquet: row 2: "x" is missing')


def workbook(folder, **sheets):
    with xlsxwriter.Workbook(folder / "a.xlsx") as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(index, 1, row)


def test_a_workbook_keeps_text_as_text_and_every_digit(tmp_path):
    rows = [[], ["Title"], list(COLUMNS), ["007", 1, 1 / 3], [], [7, "2", 1e-12], ["NA", 0, "1,5"]]
    workbook(tmp_path, Notes=[["Nothing here"]], Empty=[], Q1=rows)
    result = observed(tmp_path, file="a.xlsx", by=["ward"], decimal=",")
    assert result.units["ward"].to_list() == ["007", "7", "NA"]
    assert numbers(result) == {"events": [1, 2, 0], "exposure": [1 / 3, 1e-12, 1.5]}
    assert refusal(tmp_path, file="a.xlsx").startswith('a.xlsx:7: "days" is "1,5"')


def test_a_sheet_is_never_guessed(tmp_path):
    workbook(tmp_path, Q1=[["events", "days"], [1, 1]], Q2=[["events", "days"], [2, 1]])
    assert "data.sheet is needed" in refusal(tmp_path, file="a.xlsx")
    assert "Q1" in refusal(tmp_path, file="a.xlsx", sheet="Q3")
    assert 'no column "ward"' in refusal(tmp_path, file="a.xlsx", sheet="Q1", by=["ward"])
    assert numbers(observed(tmp_path, file="a.xlsx", sheet="Q2"))["events"] == [2]


def test_a_sheet_may_be_named_by_a_number(tmp_path):
    workbook(tmp_path, **{"2024": [["events", "days"], [2, 1]]})
    assert numbers(observed(tmp_path, file="a.xlsx", sheet=2024))["events"] == [2]


def test_a_row_of_error_cells_is_missing_and_not_empty(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        book.add_worksheet("Notes")
        sheet = book.add_worksheet("Q1")
        sheet.write_row("B2", ["events", "days", "rate"])
        sheet.write_row("B3", [1, 2])
        for cell in ("D4", "B5", "C6"):
            sheet.write_formula(cell, "=1/0", None, "#DIV/0!")
    assert refusal(tmp_path, file="a.xlsx").startswith('a.xlsx:5: "events" is missing')
    assert observed(tmp_path, file="a.xlsx", missing="drop").provenance["rows_dropped"] == 2


def test_text_named_like_a_workbook_gets_a_remedy(tmp_path):
    assert "with .csv" in refusal(tmp_path, "events,days\n1,2\n", file="a.xls")


def test_a_merged_label_covers_its_rows_and_a_merged_measurement_counts_once(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row("B2", ["ward", "events", "days"])
        sheet.merge_range("B3:B4", "North")
        sheet.merge_range("B5:B6", "South")
        sheet.write_column("C3", [1, 2, 4, 8])
        sheet.write_column("D3", [10, 20])
        sheet.merge_range("D5:D6", 40)
    north = observed(tmp_path, file="a.xlsx", where={"ward": "North"})
    assert numbers(north) == {"events": [3], "exposure": [30]}
    assert refusal(tmp_path, file="a.xlsx").startswith('a.xlsx:6: "days" is missing')


@pytest.mark.parametrize("value", [0, ""])
def test_a_formula_that_was_never_calculated_is_refused(tmp_path, value):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row("A1", ["events", "days", "unused"])
        for cell, result in {"A2": 2, "B2": 2, "C2": value, "A3": value, "B3": value}.items():
            sheet.write_formula(cell, "=1+1", None, result)
    message = refusal(tmp_path, file="a.xlsx", missing="drop")
    assert message.startswith('a.xlsx:3: "events" holds a formula that was never calculated')


def test_an_error_in_a_filter_is_missing_unless_it_is_listed(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        for line, row in enumerate([["ward", "events", "days"], ["N", 1, 9], ["", 2, 9]]):
            sheet.write_row(line, 0, row)
        sheet.write_formula("A3", "=NA()", None, "#N/A")
    data = {"file": "a.xlsx", "where": {"ward": "N"}}
    assert refusal(tmp_path, **data).startswith('a.xlsx:3: "ward" is missing ("#N/A")')
    assert observed(tmp_path, missing="drop", **data).provenance["rows_dropped"] == 1
    assert numbers(observed(tmp_path, exclude={"ward": "#N/A"}, **data))["events"] == [1]


def test_a_newer_error_on_another_sheet_does_no_harm(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "old.xlsx") as book:
        book.add_worksheet().write_formula("A1", "=B1:B3", None, "#REF!")
        sheet = book.add_worksheet()
        sheet.write_row("A1", ["events", "days"])
        sheet.write_row("A2", [2, 5])
    with ZipFile(tmp_path / "old.xlsx") as old, ZipFile(tmp_path / "a.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"#REF!", b"#SPILL!"))
    assert numbers(observed(tmp_path, file="a.xlsx")) == {"events": [2], "exposure": [5]}
