import pytest

from shorttail.api.overrides import (
    PAUSE_UNTIL,
    PIN_REPLICAS,
    PIN_UNTIL,
    PIN_WEIGHTS,
    TOTAL,
    Overrides,
    read,
)

LATER = "2030-01-01T00:00:00Z"


def given(annotations, now=0):
    return read({PIN_UNTIL: LATER} | annotations, ["east", "west"], ["east", "west"], now)


@pytest.mark.parametrize(
    "text", ["east=70,west=30", " east = 70 , west=30%,\n", "east: 70, west: 30"]
)
def test_weights_as_people_type_them(text):
    assert given({PIN_WEIGHTS: text}).weights == {"east": 70, "west": 30}


def test_a_bare_number_is_the_total_and_any_zone_will_do():
    found = given({PIN_REPLICAS: "6", PAUSE_UNTIL: "2030-01-01 01:00+01:00"})
    assert (found.replicas, found.paused_until) == ({TOTAL: 6}, found.pinned_until)


def test_what_has_expired_is_not_even_read():
    assert given({PIN_WEIGHTS: "gone=1", PAUSE_UNTIL: LATER}, now=2e9) == Overrides()


@pytest.mark.parametrize(
    ("annotations", "complaint"),
    [
        ({PAUSE_UNTIL: "2030-01-01T00:00"}, "with its zone"),
        ({PAUSE_UNTIL: "2h"}, "pause-until must be a time"),
        ({PIN_WEIGHTS: "east=1", PIN_UNTIL: ""}, "pin-until must be a time"),
        ({PIN_WEIGHTS: "eats=1"}, "The names are east, west"),
        ({PIN_WEIGHTS: "50"}, "NAME=NUMBER"),
        ({PIN_WEIGHTS: "east=0,west=0"}, "must give traffic"),
        ({PIN_REPLICAS: "east=1,east=2"}, "'east=2'"),
        ({PIN_REPLICAS: "east=-1"}, "'east=-1'"),
        ({PIN_REPLICAS: "5000"}, "up to 1000"),
    ],
)
def test_a_mistake_is_named(annotations, complaint):
    assert complaint in given(annotations).message
