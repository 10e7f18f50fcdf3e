from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from shorttail.api.aideployment import Window
from shorttail.decide.replicas.windows import Schedule, Span


def schedule(*windows, zone="UTC"):
    spans = (Span.of(Window(**{"name": "w", "replicas": 2} | window)) for window in windows)
    return Schedule(ZoneInfo(zone), tuple(spans))


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


def open_spans(plan, since, hours):
    """Every stretch in which a window is due, as UTC times."""
    edges, was = [], False
    for moment in range(int(utc(since)), int(utc(since)) + hours * 3600, 60):
        if bool(plan.due(moment, 0)) != was:
            edges.append(f"{datetime.fromtimestamp(moment, UTC):%a %H:%M}")
            was = not was
    return edges


def test_a_friday_night_window_ends_on_saturday_and_not_after_the_weekend():
    plan = schedule({"days": ["Fri"], "start": "22:00", "end": "06:00"})
    assert open_spans(plan, "2025-06-05", 120) == ["Fri 22:00", "Sat 06:00"]


def test_a_dated_window_opens_once():
    plan = schedule({"date": "2025-06-03", "start": "9:30", "end": "24:00"})
    assert open_spans(plan, "2025-06-01", 240) == ["Tue 09:30", "Wed 00:00"]
    assert plan.upcoming(utc("2024-01-01")).start == utc("2025-06-03 09:30")
    assert plan.upcoming(utc("2025-06-04")) is None


@pytest.mark.parametrize(
    ("saturday", "expected"),
    [
        ("2025-03-29", ["Sat 08:00", "Sat 18:00", "Sun 07:00", "Sun 17:00"]),
        ("2025-10-25", ["Sat 07:00", "Sat 17:00", "Sun 08:00", "Sun 18:00"]),
    ],
)
def test_windows_follow_the_local_clock_across_both_changes(saturday, expected):
    plan = schedule({"start": "08:00", "end": "18:00"}, zone="Europe/Dublin")
    assert open_spans(plan, saturday, 48) == expected


@pytest.mark.parametrize(
    ("sunday", "expected"),
    [("2025-03-30", ["Sun 00:10", "Sun 01:40"]), ("2025-10-26", ["Sun 00:10", "Sun 01:40"])],
)
def test_a_window_in_the_skipped_or_repeated_hour_opens_exactly_once(sunday, expected):
    plan = schedule({"start": "02:10", "end": "02:40"}, zone="Europe/Berlin")
    assert open_spans(plan, sunday, 12) == expected


def test_the_lead_time_reaches_across_midnight_and_the_largest_window_wins():
    plan = schedule(
        {"start": "20:00", "end": "23:59"},
        {"days": ["Tue"], "start": "00:00", "end": "01:00", "replicas": 5},
    )
    assert plan.due(utc("2025-06-02 23:49"), 600).replicas == 2
    assert plan.due(utc("2025-06-02 23:50"), 600).replicas == 5
