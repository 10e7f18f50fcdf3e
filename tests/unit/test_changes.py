import pytest

from shorttail.api.status import AIDeploymentStatus
from shorttail.explain.changes import states, worth_writing


def capacity(tokens):
    return {"capacity": {"source": "Learned", "tokensPerSecond": tokens}}


def arithmetic(count, rate, end=""):
    text = f"Largest of minimum 4, demand {count} ({rate} req/s, 2 a replica) = 4{end}."
    return {"replicas": {"ready": 4, "desired": 4, "display": "4/4", "arithmetic": text}}


@pytest.mark.parametrize(
    ("old", "new", "written"),
    [
        ({"requestsPerSecond": 4}, {"requestsPerSecond": 4.4}, False),
        ({"requestsPerSecond": 4}, {"requestsPerSecond": 6}, True),
        ({"requestsPerSecond": 0.01}, {"requestsPerSecond": 0}, True),
        ({"signals": {"waiting": 0}}, {"signals": {"waiting": 1}}, False),
        ({"signals": {"waiting": 0}}, {"signals": {"waiting": 9}}, True),
        ({"signals": {"waiting": 0}}, {"signals": {}}, True),
        (capacity(1000), capacity(1020), False),
        (capacity(1000), capacity(1100), True),
        (arithmetic(3, 4.6), arithmetic(3, 5.1), False),
        (arithmetic(3, 5.9), arithmetic(4, 6.1), False),
        (arithmetic(3, 5), arithmetic(3, 5, "; ordered 2: east 2 (NoCapacity)"), True),
        ({"next": "It shrinks at 12:00."}, {"next": "It shrinks at 12:01."}, True),
    ],
)
def test_a_figure_is_written_after_a_minute_if_it_has_moved_by_more_than_noise(old, new, written):
    old, new = map(AIDeploymentStatus.model_validate, (old, new))
    assert not worth_writing(old, new, 59, states)
    assert worth_writing(old, new, 60, states) == written
