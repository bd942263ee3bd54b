"""Dividing the nodes' times into periods."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MOST_PERIODS = 60
NODES_PER_PERIOD = 20  # fewer make shares too noisy to read
PREFIXES = (16, 13, 10, 7, 4)  # the lengths of an ISO date down to its minute, hour, day, month and year


def split_into_periods(times: pa.ChunkedArray) -> tuple[list[str], np.ndarray]:
    """The periods that hold nodes, in order, and each node's period: −1 where its time is unknown.

    Times are text, as the reader leaves them: numbers, or ISO dates of any precision.
    """
    most = int(np.clip((len(times) - times.null_count) // NODES_PER_PERIOD, 12, MOST_PERIODS))
    known = times.drop_null().combine_chunks()
    if not len(known):
        return [], np.full(len(times), -1)
    has_dates = pc.any(pc.greater(pc.find_substring(known, "-"), 0)).as_py()
    names, known_periods = _of_dates(known, most) if has_dates else _of_numbers(known, most)
    periods = np.full(len(times), -1)
    periods[times.is_valid().to_numpy()] = known_periods
    return names, periods


def _of_dates(dates: pa.Array, most: int) -> tuple[list[str], np.ndarray]:
    encoded = pc.utf8_slice_codeunits(dates, 0, PREFIXES[0]).dictionary_encode()
    lengths = pc.min_max(pc.utf8_length(encoded.dictionary)).as_py()
    finest = PREFIXES[0] if lengths["min"] >= len("2024-01-31") else lengths["min"]  # a bare day is its midnight
    for length in PREFIXES[:-1]:
        cut = pc.utf8_slice_codeunits(encoded.dictionary, 0, length)
        if length <= finest and len(cut.unique()) <= most:
            names = cut.unique().sort()
            periods = pc.index_in(cut, names).to_numpy()
            spelled = [f"{name}:00" if len(name) == len("2024-01-31 09") else name for name in names.to_pylist()]
            return spelled, periods[encoded.indices.to_numpy()]
    years, periods = _of_numbers(pc.replace_substring_regex(encoded.dictionary, r"^(\d{4})-.*", r"\1"), most)
    return years, periods[encoded.indices.to_numpy()]


def _of_numbers(numbers: pa.Array, most: int) -> tuple[list[str], np.ndarray]:
    encoded = numbers.cast(pa.float64()).dictionary_encode()
    values = encoded.dictionary.to_numpy()
    if len(values) > most:
        # The width suits the bulk of the values, so that a stray year 0 or 9999 does not merge all the others.
        low, high = np.quantile(values, [0.02, 0.98])
        widths = (
            digit * 10.0**power for power in range(int(np.log10((high - low) / most)) - 1, 309) for digit in (1, 2, 5)
        )
        width = next(width for width in widths if len(np.unique(values // width)) <= most)
        values = values // width * width
    starts, periods = np.unique(values, return_inverse=True)
    return [f"{start:.12g}" for start in starts], periods[encoded.indices.to_numpy()]
