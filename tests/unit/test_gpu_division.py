"""A budget's answers when nodes, rollouts and people hold GPUs in ways that it did not choose."""

import random
from dataclasses import replace

import pytest

from shorttail.api.gpubudget import GPUBudgetSpec, Member
from shorttail.decide.gpus.allotment import GpuClaim, Limit
from shorttail.decide.gpus.nodes import Footprint, NodeRoom
from shorttail.decide.tuning import DEFAULT_TUNING
from shorttail.gpubudget.claimants import Claimant
from shorttail.gpubudget.divide import divide
from shorttail.observe.gpus import GpuUse
from shorttail.reconcile.board import PoolRequest

ROOMY = {"n": 999}


def pool(has, wanted, minimum=1, size=1, on=None, selector=(), untouchable=0, **use):
    """`on` has a letter for the node of each pod. A replica that it leaves out is Pending."""
    pods = has + use.get("surges", False)
    on = "n" * pods if on is None else on
    pending = len(on) < pods
    footprint = Footprint("gpu", (size,), dict(selector), tuple(((n, size),) for n in on), pending)
    sizes = use.pop("sizes", (size,) * pods)
    usual = GpuUse(
        footprint, (), sizes, sum(sizes), (), 0, len(on) * size, False, size * pending, True
    )
    most = has if untouchable else 50
    claim = GpuClaim(has, max(minimum, untouchable), wanted, wanted, most, untouchable)
    return PoolRequest(claim, replace(usual, **use), {})


def member(*pools, priority=0, cap=None, **held):
    spec = Member.model_validate({"name": "any", "priority": priority, "maxGPUs": cap})
    return Claimant(0, "ns", spec, {str(n): each for n, each in enumerate(pools)}, **held)


def divided(gpus, *members, free=ROOMY, spare="Release"):
    claimants = [replace(each, number=n) for n, each in enumerate(members)]
    spec = GPUBudgetSpec(gpus=gpus, spare=spare, members=[each.spec for each in members])
    nodes = {name: NodeRoom({"name": name}, {"gpu": count}) for name, count in free.items()}
    return divide(DEFAULT_TUNING, spec, claimants, 0, lambda: nodes)


def entitled(gpus, *members, **more):
    answers = divided(gpus, *members, **more).answers
    return [answer.entitled for own in answers for answer in own.values()]


def test_spare_replicas_on_every_node_make_way_for_a_large_one():
    def among(large, small, free):
        nodes = {"a": free, "b": free}
        return entitled(8, member(large), member(small, priority=1), free=nodes, spare="Warm")

    assert among(pool(0, 1, size=4), pool(8, 1, on="abababab"), free=0) == [1, 4]
    assert among(pool(1, 1, size=4, on=""), pool(4, 1, on="abab"), free=2) == [1, 1]


def test_no_spare_replica_leaves_for_a_pod_that_could_not_use_its_gpu():
    def with_spare_on(node):
        waiting = member(pool(3, 3, on="aa", selector={"name": "a"}), priority=9)
        warm = member(pool(7, 1, on=node * 7))
        return entitled(10, waiting, warm, free={"a": 0, "b": 0}, spare="Warm")

    assert (with_spare_on("b"), with_spare_on("a")) == ([3, 7], [3, 6])


@pytest.mark.parametrize(
    "holder",
    [
        member(foreign_gpus=4),
        member(pool(1, 1, draining=((3, 0),)), overdue_gpus={"0": 3}),
        member(pool(4, 4, untouchable=4), cap=1),
        member(pool(1, 1, size=3, sizes=(3, 1), surges=True)),
    ],
)
def test_gpus_that_will_not_come_free_are_promised_to_nobody(holder):
    chat, bulk = member(pool(1, 3)), member(pool(3, 3), priority=1)
    assert entitled(8, holder, chat, bulk, spare="Warm")[-2:] == [3, 1]


def test_a_pool_does_not_pay_for_its_rollout_with_its_last_replica():
    rolling = member(pool(1, 2, minimum=0, surges=True), priority=1)
    assert entitled(4, member(pool(3, 9)), rolling) == [3, 1]


def test_a_rollout_takes_its_gpu_from_a_lower_priority():
    rolling = member(pool(2, 2, minimum=2, surges=True))
    assert entitled(8, rolling, member(pool(6, 6), priority=1)) == [2, 5]


def test_a_pin_takes_no_room_under_the_cap_from_a_pool_that_cannot_shrink():
    assert entitled(20, member(pool(3, 3, untouchable=3), pool(1, 10, minimum=10), cap=4)) == [3, 1]


@pytest.mark.parametrize("seed", range(5))
def test_no_capped_member_of_a_lower_priority_costs_the_first_a_replica(seed):
    chance = random.Random(seed)
    for _ in range(200):
        cap, has, first = chance.randint(1, 4), chance.randint(1, 12), chance.randint(1, 8)
        other = pool(
            has,
            has,
            minimum=chance.randint(0, has),
            untouchable=chance.choice([0, has]),
            surges=chance.random() < 0.5,
        )
        members = member(pool(first, first)), member(other, priority=1, cap=cap)
        assert entitled(first + cap, *members)[0] == first


def test_over_budget_nobody_is_cut_unless_another_gains_by_it():
    def beside(foreign):
        chat, bulk = member(pool(4, 5)), member(pool(6, 6), priority=1)
        return entitled(10, member(foreign_gpus=foreign), chat, bulk)

    assert (beside(6), beside(2)) == ([4, 6], [5, 3])


def test_a_rollout_comes_before_the_traffic_of_its_equals():
    assert entitled(8, member(pool(6, 15)), member(pool(2, 2, minimum=2, surges=True))) == [5, 2]


def test_replicas_over_a_cap_make_no_room_on_their_nodes():
    large, bulk = member(pool(0, 1, size=4)), member(pool(6, 6, on="bcbcbc"), priority=1)
    paused = member(pool(6, 6, on="bcaaaa", untouchable=6), priority=2, cap=2)
    assert entitled(12, large, bulk, paused, free=dict.fromkeys("abc", 0)) == [0, 6, 6]


def test_a_spare_replica_makes_way_for_a_rollout_to_smaller_ones():
    rolling = member(pool(1, 1, size=4, on="a", surges=True, sizes=(4, 2), unplaced=2))
    warm = member(pool(2, 1, size=2, on="bb"), priority=1)
    assert entitled(16, rolling, warm, free={"a": 0, "b": 0}, spare="Warm") == [1, 1]


def test_a_capped_pool_does_not_grow_during_a_rollout_to_larger_replicas():
    rolling = member(pool(2, 3, size=2, surges=True, sizes=(1, 1, 2)), cap=4)
    answer = divided(16, rolling).answers[0]["0"]
    assert (answer.entitled, answer.limit) == (2, Limit.MAX_GPUS)


@pytest.mark.parametrize("seed", range(5))
def test_no_number_of_rollouts_takes_a_pool_below_its_minimum(seed):
    chance = random.Random(seed)
    for _ in range(200):
        counts = [(chance.randint(1, 2), chance.randint(0, 3)) for _ in range(chance.randint(2, 5))]
        members = [
            member(
                pool(
                    least + more,
                    least + more + chance.randint(0, 2),
                    least,
                    surges=chance.random() < 0.7,
                ),
                priority=chance.randint(0, 2),
            )
            for least, more in counts
        ]
        granted = entitled(sum(map(sum, counts)) + chance.randint(0, 2), *members)
        assert all(has >= least for has, (least, _) in zip(granted, counts, strict=True))


def paused(has, cap):
    return member(pool(has, has, untouchable=has), priority=2, cap=cap)


@pytest.mark.parametrize(("spare", "wanted"), [("Warm", 1), ("Release", 4)])
@pytest.mark.parametrize("holder", [paused(2, 1), member(pool(1, 1, surges=True), priority=2)])
def test_over_budget_a_large_replica_is_not_cut_for_what_it_would_leave_to_others(
    holder, spare, wanted
):
    chat, bulk = member(pool(2, 2, size=4)), member(pool(1, wanted), priority=1)
    assert entitled(10, chat, bulk, holder, spare=spare)[:2] == [2, 1]


def test_over_budget_a_lower_prioritys_new_minimum_waits():
    bulk = member(pool(1, 2, minimum=2), priority=1)
    assert entitled(12, member(pool(10, 10)), bulk, paused(7, 1)) == [10, 1, 7]


@pytest.mark.parametrize("seed", range(5))
def test_over_budget_no_replica_goes_to_a_lower_priority(seed):
    chance = random.Random(seed)
    for _ in range(200):
        sizes = [chance.choice([1, 2, 4]) for _ in range(3)]
        has = [chance.randint(1, 4) for _ in sizes]
        members = [
            member(pool(has[n], has[n] + chance.randint(0, 2) * bool(n), size=size), priority=n)
            for n, size in enumerate(sizes)
        ]
        gpus = sum(count * size for count, size in zip(has, sizes, strict=True))
        holder = member(foreign_gpus=chance.randint(1, 12))
        spare = chance.choice(["Warm", "Release"])
        assert entitled(gpus, *members, holder, spare=spare)[0] >= has[0]


def test_minimums_that_do_not_fit_take_nothing_when_the_budget_is_over_too():
    bulk = member(pool(2, 9, minimum=9), priority=1)
    members = member(pool(8, 8)), bulk, member(foreign_gpus=1)
    assert (entitled(8, *members), divided(8, *members).minimums_fit) == ([8, 2], False)


@pytest.mark.parametrize("priority", [0, 1])
@pytest.mark.parametrize(("on", "kept"), [("bcbcbcbc", 8), ("bbbbcccc", 4)])
def test_replicas_are_cut_for_a_rollouts_pod_only_if_it_would_then_fit(on, kept, priority):
    rolling = member(pool(1, 1, size=4, on="a", surges=True))
    other = member(pool(8, 30, on=on), priority=priority)
    assert entitled(12, rolling, other, free=dict.fromkeys("abc", 0)) == [1, kept]


def test_no_replica_is_cut_on_a_node_that_a_rollouts_pod_may_not_use():
    rolling = member(pool(2, 2, minimum=2, on="aa", selector={"name": "a"}, surges=True))
    other = member(pool(6, 15, on="bbbbbb"))
    assert entitled(8, rolling, other, free={"a": 0, "b": 0}) == [2, 6]


def test_a_refused_rollout_does_not_block_that_of_a_higher_priority():
    first = member(pool(2, 2, minimum=2, on="ab", surges=True))
    second = member(pool(2, 2, on="cd", surges=True), priority=1)
    assert entitled(4, first, second, free=dict.fromkeys("abcd", 0)) == [2, 1]


def test_a_pool_on_a_full_node_gives_up_small_replicas_for_its_large_one():
    footprint = Footprint("gpu", (2,), {}, ((("a", 1),),) * 8, True)
    use = {"sizes": (1,) * 8 + (2,), "footprint": footprint, "scheduled": 8}
    rolling = member(pool(8, 8, size=2, on="a" * 8, surges=True, **use))
    assert entitled(8, rolling, free={"a": 0}) == [7]
