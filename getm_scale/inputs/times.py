"""Bring a column of years or dates to one spelling."""

from __future__ import annotations

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from getm_scale.errors import InputError

_UNKNOWN = ["na", "n/a", "#n/a", "nan", "nat", "null", "none", "unknown", "-", "?"]
_NUMBER_OR_ISO = r"-?\d+(\.\d+)?|\d{4}-\d\d(-\d\d( \d\d:\d\d.*)?)?"


def standard_times(name: str, column: str, times: pa.Array) -> pa.Array:
    """Numbers as they are, and dates as ISO text, such as ``2024-01-31`` or ``2024-01-31 09:30:00``."""
    encoded = times.dictionary_encode()
    values = pd.Series(encoded.dictionary.to_pylist(), dtype="string")
    values = values.mask(values.str.lower().isin(_UNKNOWN)).str.replace(r"^(\d{4}-\d\d-\d\d)T", r"\1 ", regex=True)
    if "date" in column.lower() and values.str.fullmatch(r"\d{5}", na=True).all():  # a spreadsheet's day numbers
        values = (
            pd.to_datetime(values.astype(float), unit="D", origin="1899-12-30").dt.strftime("%Y-%m-%d").astype("string")
        )
    other = values[~values.str.fullmatch(_NUMBER_OR_ISO, na=True)]
    if len(other):
        year_first = other.str.match(r"\d{4}")
        for spelled, day_first in ((other[year_first], False), (other[~year_first], _is_day_first(name, other))):
            dates = pd.to_datetime(spelled, format="mixed", dayfirst=day_first, errors="coerce", utc=True)
            for value in spelled[dates.isna()][:1]:
                raise InputError(
                    f"{name}: the time {value[:40]!r} is no number or date: write it as 2024 or 2024-01-31"
                )
            values[spelled.index] = dates.dt.strftime("%Y-%m-%d %H:%M:%S")
    standard = pa.array(values, pa.string(), from_pandas=True)
    return pc.replace_substring_regex(standard, r" 00:00(:00(\.0+)?)?(Z|\+00:?00)?$", "").take(encoded.indices)


def _is_day_first(name: str, dates: pd.Series) -> bool:
    parts = dates.str.extract(r"^(\d\d?)([-/.]) ?(\d\d?)[-/.] ?\d\d").dropna()
    first, second = parts[0].astype(int), parts[2].astype(int)
    day_first, month_first = (first > 12).any() or (parts[1] == ".").any(), (second > 12).any()
    if day_first == month_first and (first != second).any():
        example = dates[(first != second).idxmax()]
        raise InputError(
            f"{name}: cannot tell the day from the month in dates such as {example!r}: write them as 2024-01-31"
        )
    return bool(day_first)
