"""Choosing among several columns that are named as times, and the code 0 for a missing time."""

from datetime import time

import pandas as pd
import pytest

from fastrec import InputError, Ratings, read_pairs
from fastrec.data import MISSING_TIME

pytestmark = pytest.mark.filterwarnings("error")

DATE, MIDNIGHT = "2024-01-31", 1_706_659_200


@pytest.fixture(params=["frame", "csv", "parquet"])
def read_times(request, tmp_path):
    def read_columns(values, **options):
        source = frame = pd.DataFrame(values).assign(user=1, item=2)
        if request.param != "frame":
            getattr(frame, f"to_{request.param}")(source := tmp_path / "table", index=False)
        return read_pairs(source, **options).times.tolist()

    return read_columns


@pytest.mark.parametrize("timestamp", [MIDNIGHT + 36_000, f"{DATE}T10:00:00Z"])
@pytest.mark.parametrize("clock", ["3:45", "75:30"])
def test_a_time_of_day_does_not_replace_that_of_a_timestamp(read_times, timestamp, clock):
    assert read_times({"timestamp": [timestamp], "time": [clock]}) == [MIDNIGHT + 36_000]


@pytest.mark.parametrize(
    ("clock", "seconds"),
    [
        ("9:05", 32_700),
        ("13:05:01.123", 47_101),
        (time(13, 5, 1, 250), 47_101),
        ("13:05:00Z", 47_100),
        ("00:05:00+01:00", -3_300),
        ("1:05PM", 47_100),
        ("1:05:01\u202fpm", 47_101),
        ("12:05 AM", 300),
    ],
)
def test_a_time_of_day_is_added_to_its_date(read_times, clock, seconds):
    assert read_times({"date": [DATE], "time": [clock]}) == [MIDNIGHT + seconds]


def test_times_of_day_may_start_after_the_sample(read_times):
    times = read_times({"date": [DATE] * 201, "time": [None] * 200 + ["18:00"]})
    assert times == [MIDNIGHT] * 200 + [MIDNIGHT + 64_800]


def test_a_late_invalid_time_of_day_is_refused(read_times):
    with pytest.raises(InputError, match="'noon' is no time of day"):
        read_times({"date": [DATE] * 201, "time": ["18:00"] * 200 + ["noon"]})


@pytest.mark.parametrize(
    "durations",
    [
        ["3:45", "45:12", "4:00"],
        ["26:10:00"] * 3,
        ["0 days 00:03:45"] * 3,
        [215_000, 180_000, 108_000_000],
    ],
)
def test_durations_beside_dates_are_ignored(read_times, durations):
    assert read_times({"date": [DATE] * 3, "time": durations}) == [MIDNIGHT] * 3


def test_epoch_numbers_in_other_years_than_the_dates_are_ambiguous(read_times):
    """Parquet stores a duration as an integer count of microseconds."""
    columns = {"date": [DATE] * 2, "time": [225_000_000, 252_000_000]}
    with pytest.raises(InputError, match="time=time or time=date"):
        read_times(columns)
    assert read_times(columns, columns="time=date") == [MIDNIGHT] * 2


@pytest.mark.parametrize("date", [DATE, "31/01/24", "Jan 31, 2024"])
@pytest.mark.parametrize("unit", [1, 1000])
def test_epoch_numbers_outrank_their_own_dates(read_times, date, unit):
    assert read_times({"date": [date], "time": [(MIDNIGHT + 5) * unit]}) == [MIDNIGHT + 5]


@pytest.mark.parametrize(("time_format", "value"), [("spreadsheet", 45_322), ("%Y%m%d", 20240131)])
def test_zero_is_missing_in_a_given_format(read_times, time_format, value):
    assert read_times({"time": [value, 0]}, time_format=time_format) == [MIDNIGHT, MISSING_TIME]


def test_zero_leaves_no_milliseconds_unconverted(read_times):
    times = [MIDNIGHT * 1000, 0]
    assert read_times({"time": times}, time_format="epoch") == [MIDNIGHT, 0]
    assert Ratings([1, 2], [1, 2], [3, 4], times).times.tolist() == [MIDNIGHT, 0]


def test_a_fraction_of_zero_fits_its_format(read_times):
    assert read_times({"time": [f"{DATE} 00:00:05.0"]}, time_format="%F %T.%f") == [MIDNIGHT + 5]


def test_pairs_need_a_time_for_each_row():
    with pytest.raises(InputError, match="1 times for 2 items"):
        read_pairs({"user": [1, 2], "item": [1, 2], "time": [MIDNIGHT]})
