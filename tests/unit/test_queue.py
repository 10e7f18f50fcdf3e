import asyncio

from shorttail.runtime.queue import WorkQueue


def taken(queue, count):
    async def take():
        return [await queue.take() for _ in range(count)]

    return asyncio.run(take())


def test_a_change_goes_ahead_of_what_a_new_leader_found():
    queue = WorkQueue()
    for key in "abc":
        queue.add(key)
    queue.make_routine()
    queue.add("c")
    assert taken(queue, 3) == ["c", "a", "b"]


def test_a_key_that_is_being_worked_on_waits_its_turn():
    queue = WorkQueue()
    queue.add("a")
    assert taken(queue, 1) == ["a"]
    queue.add("a")
    queue.add_routine("b")
    assert taken(queue, 1) == ["b"]
    queue.done("a")
    assert taken(queue, 1) == ["a"]
