from datetime import timedelta

import pytest

from charmline import from_struct, to_duration, to_struct


def test_round_trip_keeps_types():
    values = {"a": [1, 1.5, True, None, "1", [], {}], "b": {"c": -(2**53), "d": 1e300}}
    assert repr(from_struct(to_struct(values))) == repr(values)


def test_large_integer_goes_as_text():
    assert from_struct(to_struct({"n": 2**53 + 1})) == {"n": "9007199254740993"}


@pytest.mark.parametrize(
    ("values", "kind", "message"),
    [
        ({"a": {"b": [float("nan")]}}, ValueError, r"a\.b\[0\] is nan"),
        ({"a": b"bytes"}, TypeError, "a is of type bytes"),
        ({"a": {1: 2}}, TypeError, r"key a\.1 is not text"),
    ],
)
def test_refused_value_is_named(values, kind, message):
    with pytest.raises(kind, match=message):
        to_struct(values)


def test_durations():
    assert to_duration(1.5).ToMilliseconds() == 1500
    assert to_duration(timedelta(days=1)).seconds == 86400
