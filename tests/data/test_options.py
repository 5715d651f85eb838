import pytest

from data.reading import read, refusal
from priorsweep.data import RowOptions
from priorsweep.errors import SpecError

ROWS = "ward,events,days\nA,1,10\n"


@pytest.mark.parametrize(
    ("data", "says"),
    [
        ({"exlude": {}}, 'Did you mean "exclude"?'),
        ({"shet": "Q1"}, 'Did you mean "sheet"?'),
        ({"columns": {"events": "events", "exposur": "days"}}, 'Did you mean "exposure"?'),
        ({"columns": {}}, "outcome; or events and exposure"),
        ({"columns": {"events": True}}, "data.columns.events must name a column"),
        ({"events": 7}, 'data.columns = { events = "its column" }'),
        ({"decimal": 1}, "data.decimal"),
        ({"where": {"events": ">1"}}, "not comparisons"),
        ({"success": "yes"}, "data.success has no effect"),
        ({"order": ["a", "b"]}, "data.order has no effect"),
        ({"order_by": "days"}, "without cumulative"),
        ({"sheet": "Q1"}, "data.sheet has no effect"),
        ({"columns": {"value": "days", "group": "ward"}}, "data.order must name the two"),
        ({"columns": {"outcome": "ward"}, "success": "a", "failure": "A"}, "also a success"),
        ({"by": ["ward", "Ward"]}, "twice"),
        ({"where": {"ward": []}}, "no value"),
        ({"where": {"ward": {"a": 1}}}, 'data.where.ward has no "a"'),
        ({"missing": "skip"}, '"drop"'),
        ({"encoding": "klingon"}, "data.encoding"),
        ({"encoding": "hex"}, "data.encoding"),
        ({"sha256": "0" * 64}, "SHA-256 of rows.csv"),
    ],
)
def test_a_wrong_option_is_named(tmp_path, data, says):
    assert says in refusal(tmp_path, ROWS, **data)


def test_several_mistakes_are_reported_at_once_each_at_its_key(tmp_path):
    with pytest.raises(SpecError) as caught:
        read(tmp_path, ROWS, exlude={}, cumulative=3, sheet=True)
    keys = {problem.key for problem in caught.value.problems}
    assert keys == {("data", "exlude"), ("data", "cumulative"), ("data", "sheet")}


def test_the_schema_describes_every_key():
    assert all(key["description"] for key in RowOptions.model_json_schema()["properties"].values())
