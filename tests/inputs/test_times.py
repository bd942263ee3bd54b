"""Years and dates."""

import pandas as pd
import pytest

from getm_scale.inputs import read_graph


@pytest.mark.parametrize(
    "times",
    [
        ["2020-01-15", "2021-03-04", ""],
        ["15/01/2020", "04/03/2021", "n/a"],
        ["1/15/2020", "3/4/2021", None],
        ["15.01.2020", "4.3.2021", None],
        ["2020/01/15", "March 4, 2021", None],
        ["2020-01-15T00:00:00Z", "2021-03-04 00:00", None],
        [43845, 44259, None],
        pd.to_datetime(["2020-01-15", "2021-03-04", None]),
    ],
)
def test_dates_get_one_spelling(times):
    graph = read_graph({"id": [1, 2, 3], "date": times}, text=[], time="date")
    assert graph.annotations["time"].to_pylist() == ["2020-01-15", "2021-03-04", None]


def test_years_stay_and_unclear_dates_are_refused(refusal):
    assert read_graph({"id": [1, 2], "t": [1999.0, None]}, text=[], time="t").annotations["time"].to_pylist() == [
        "1999",
        None,
    ]
    assert "day from the month" in refusal({"id": [1], "t": ["01/02/2024"]}, text=[], time="t")
    assert "'soon' is no number or date" in refusal({"id": [1], "t": ["soon"]}, text=[], time="t")
