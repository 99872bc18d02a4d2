import pickle

import numpy as np
import pytest

import evtools
from evtools import Events, InputError, SettingsError
from evtools.core.units import format_seconds, parse_duration


@pytest.mark.parametrize("p", [[1, -1], [1, 0], [True, False], np.uint8([1, 0]), [1.0, -1.0]])
def test_polarity_in_any_usual_form(p):
    assert Events(t=[1, 2], x=[0, 0], y=[0, 0], p=p).p.tolist() == [1, -1]


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ({"t": [0.5]}, "microseconds. must hold whole numbers"),
        ({"t": [np.inf]}, "outside"),
        ({"t": np.uint64([2**63])}, "outside"),
        ({"x": [-1]}, "x holds -1"),
        ({"y": [65_536]}, "y holds 65536"),
        ({"y": [[1]]}, "one column"),
        ({"x": ["1"]}, "one column of numbers"),
        ({"p": [2]}, "p must hold"),
        ({"p": [1, 1]}, "one length"),
    ],
)
def test_values_that_would_change_are_refused(column, message):
    with pytest.raises(InputError, match=message):
        Events(**{"t": [1], "x": [1], "y": [1], "p": [1]} | column)


def test_events_index_compare_and_pickle(events):
    assert events[events.p > 0].t.tolist() == events.t[events.p > 0].tolist()
    assert pickle.loads(pickle.dumps(events)) == events != events[1:]


@pytest.mark.parametrize(
    ("text", "microseconds"),
    [("50ms", 50_000), ("2 S", 2 * 10**6), ("5µs", 5), (".5min", 3 * 10**7), ("0", 0)],
)
def test_durations(text, microseconds):
    assert parse_duration(text) == microseconds


@pytest.mark.parametrize("text", ["50", "ms", "-1s", "1.5us", "1,5s", "nans", ""])
def test_bad_durations(text):
    with pytest.raises(SettingsError):
        parse_duration(text)


def test_seconds_print_and_parse_exactly():
    for t in [0, 10**7, *np.random.default_rng(0).integers(2**52, size=100).tolist()]:
        assert parse_duration(format_seconds(t)) == t


def test_every_public_name_loads():
    assert all(hasattr(evtools, name) for name in evtools.__all__)
