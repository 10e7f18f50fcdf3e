"""Models that share a GPUBudget, in virtual time. One replica serves 4 requests a second."""

import pytest

from shorttail.api import overrides
from shorttail.api.times import stamp
from shorttail.kube import kinds
from shorttail.sim.apiserver import Failure
from shorttail.sim.engines import Faults
from shorttail.sim.kubernetes import NAMESPACE
from shorttail.sim.simulation import Simulation
from tests.support.specs import FALLBACK, GATEWAY, TWO_REGIONS
from tests.support.world import KNOWN, NO_FORECAST, SLOW, World


class Fleet:
    """It checks at every pass that the pods hold no more GPUs than the budget has."""

    def __init__(self, gpus, spare="Release", cold_start=120):
        self.sim = Simulation(coarse=True, cold_start_seconds=cold_start)
        self.gpus, self.spare, self.members, self.models = gpus, spare, [], []

    def add(self, name, demand, listed=None, model=None, **changes):
        model = KNOWN | {"replicas": {"min": 1, "max": 20}} | (model or {})
        world = World(sim=self.sim, name=name, seed=len(self.models), model=model, **changes)
        world.demand = demand
        self.models.append(world)
        self.members.append({"name": name} | (listed or {}))
        return world

    def share(self, minutes=8):
        self.put()
        for world in self.models:
            self.sim.forecasts.give_history(world.name, [world.demand] * 60, self.sim.now)
        self.sim.kubernetes.warm = True
        self.run(minutes)
        self.sim.kubernetes.warm = False
        self.forget()

    def put(self):
        spec = {"gpus": self.gpus, "spare": self.spare, "members": list(map(dict, self.members))}
        self.sim.put(kinds.GPU_BUDGET, "gpus", spec=spec)

    def forget(self):
        self.sim.api.events.clear()
        for world in self.models:
            world.writes.clear()

    def run(self, minutes, until=None, limit=None):
        end = self.sim.now + 60 * minutes
        while self.sim.now < end:
            self.sim.run(self.sim.pass_seconds)
            for world in self.models:
                world.note_writes()
            assert self.held() <= (limit or self.gpus)
            if until and until():
                return
        assert until is None, [world.status.summary for world in self.models]

    def held(self):
        limits = (p.spec["containers"][0].get("resources", {}) for p in self.sim.kubernetes.pods)
        return sum(int(each.get("limits", {}).get("nvidia.com/gpu", 0)) for each in limits)

    @property
    def status(self):
        return self.sim.budget_status("gpus")

    def ordered(self):
        return [world.ordered() for world in self.models]


def capacity(world):
    return world.condition("CapacityAvailable")


def pause(world):
    world.annotate({overrides.PAUSE_UNTIL: stamp(world.now + 7200)})


def contended(**changes):
    fleet = Fleet(8, **changes)
    chat, bulk = fleet.add("chat", 2), fleet.add("bulk", 22, {"priority": 1})
    fleet.share()
    return fleet, chat, bulk


def test_the_first_priority_takes_gpus_and_gives_them_back():
    fleet, chat, bulk = contended()
    assert (chat.ordered(), fleet.status.reason) == (1, "Sharing")

    chat.demand = 18
    fleet.run(8)
    assert chat.ready() >= 5
    assert (chat.status.sla.state, bulk.status.reason) == ("Met", "GaveWay")
    assert "The GPUs go first to chat" in capacity(bulk).message
    assert (fleet.status.reason, fleet.status.spare) == ("ShortOfGPUs", 0)
    assert fleet.status.short.startswith("bulk (")

    chat.demand = 2
    fleet.run(60, until=lambda: bulk.ready() >= 6 and fleet.status.short is None)
    assert capacity(bulk).status == "True"


@pytest.mark.parametrize("spare", ["Release", "Warm"])
@pytest.mark.parametrize("passes", [2, 3, 5, 8])
def test_a_restart_halfway_changes_nothing(spare, passes):
    def outcome(restart):
        fleet, chat, bulk = contended(spare=spare)
        chat.demand = 18
        fleet.run(passes / 4)
        if restart:
            fleet.sim.restart_operator()
        fleet.run(1)
        assert chat.writes == sorted(chat.writes)
        assert bulk.writes == sorted(bulk.writes, reverse=True)
        return fleet.ordered(), bulk.status.reason, fleet.status.in_use

    assert outcome(restart=True) == outcome(restart=False)


def test_equals_share_a_shortage_by_demand_and_pass_nothing_back_and_forth():
    fleet = Fleet(9)
    small, large = fleet.add("small", 15), fleet.add("large", 31)
    fleet.share()
    fleet.run(30)
    assert (fleet.ordered(), small.writes, large.writes) == ([3, 6], [], [])
    assert "shared with large" in capacity(small).message


def test_replicas_of_different_sizes_are_counted_in_gpus():
    fleet = Fleet(12)
    big = fleet.add("big", 1, model={"gpus": 4})
    fleet.add("small", 40, {"priority": 1})
    fleet.share()
    assert fleet.ordered() == [1, 8]
    big.demand = 5
    fleet.run(5)
    assert (fleet.ordered(), fleet.status.in_use) == ([2, 4], 12)


def test_max_gpus_caps_a_minimum_and_a_pin():
    fleet = Fleet(10)
    greedy = fleet.add("greedy", 1, {"maxGPUs": 3}, {"replicas": {"min": 9, "max": 20}})
    fleet.add("other", 20, {"priority": 1})
    fleet.share()
    pin = {overrides.PIN_REPLICAS: "10", overrides.PIN_UNTIL: stamp(greedy.now + 600)}
    greedy.annotate(pin)
    fleet.run(3)
    assert (greedy.ordered(), greedy.writes) == (3, [])
    assert "maxGPUs" in capacity(greedy).message


def test_idle_gpus_are_warm_or_free_as_the_budget_says():
    fleet = Fleet(10, "Warm")
    chat, _ = fleet.add("chat", 5), fleet.add("bulk", 1, prewarm=NO_FORECAST)
    fleet.share()
    wanted = sum(member.wanted for member in fleet.status.members)
    assert (fleet.status.in_use, fleet.status.spare) == (10, 10 - wanted)
    assert chat.pool("only").gpu_budget.spare == 10 - wanted > 4
    fleet.sim.restart_operator()
    fleet.run(10)
    assert sum(fleet.ordered()) == 10

    fleet.spare = "Release"
    fleet.put()
    fleet.run(1)
    assert fleet.status.in_use + fleet.status.spare == 10
    assert sum(fleet.ordered()) <= wanted + 1


def blind(world):
    world.sim.prometheus.unscraped.add(world.name)


def observe(world):
    world.edit(**world.spec | {"mode": "Observe"})


def mistype(world):
    world.annotate({overrides.PAUSE_UNTIL: "soon"})


@pytest.mark.parametrize("hands_off", [pause, observe, mistype, blind])
def test_a_member_that_may_not_shrink_gives_up_only_its_spare_replicas(hands_off):
    fleet = Fleet(10, "Warm")
    chat = fleet.add("chat", 1, model={"replicas": {"min": 1, "max": 1}})
    bulk = fleet.add("bulk", 9, {"priority": 1})
    fleet.share()
    own = bulk.pool("only").gpu_budget.wanted
    hands_off(bulk)
    fleet.run(3)
    assert bulk.ordered() == 9 > own

    chat.edit(model=KNOWN | {"replicas": {"min": 1, "max": 20}})
    chat.demand = 60
    fleet.run(6)
    assert fleet.ordered() == [10 - own, own]
    assert "Spare" in bulk.events
    assert capacity(chat).reason == "ShortOfGPUs"


def test_minimums_that_do_not_fit_take_nothing_from_what_serves():
    fleet, chat, bulk = contended()
    had = bulk.ordered()
    chat.edit(model=KNOWN | {"replicas": {"min": 8, "max": 20}})
    fleet.run(2)
    assert (bulk.ordered(), fleet.status.reason) == (had, "MinimumsDoNotFit")
    assert "minimums" in capacity(chat).message


def test_deleting_the_budget_returns_its_members_to_their_own_sizing():
    fleet = Fleet(8, "Warm")
    chat = fleet.add("chat", 1, {"maxGPUs": 6})
    bulk = fleet.add("bulk", 22, {"maxGPUs": 2})
    fleet.share()
    assert fleet.ordered() == [6, 2]
    fleet.sim.api.delete(kinds.GPU_BUDGET, "gpus", NAMESPACE)
    fleet.run(2, limit=100)
    assert (chat.ordered(), chat.pool("only").gpu_budget) == (1, None)
    assert bulk.ordered() >= 6


def test_a_deleted_members_gpus_are_free_only_once_its_pods_have_gone():
    fleet, chat, bulk = contended()
    chat.demand = 40
    fleet.run(5)
    fleet.models.remove(chat)
    chat.demand = 0
    fleet.sim.api.delete(kinds.AI_DEPLOYMENT, "chat", NAMESPACE)
    fleet.run(0.25)
    fleet.sim.api.delete(kinds.DEPLOYMENT, "chat", NAMESPACE)
    fleet.run(3)
    assert (bulk.ordered() >= 6, fleet.status.reason) == (True, "MemberNotFound")


def test_what_a_budget_denies_is_ordered_in_the_next_variant():
    variants = [{"name": "fast"}, {"name": "slow", "priority": 1}]
    fleet = Fleet(2)
    chat = fleet.add("chat", 14, {"variant": "fast"}, {"variants": variants}, routing=GATEWAY)
    fleet.put()
    fleet.run(15, limit=100)
    assert (chat.ordered("fast"), chat.status.sla.state) == (2, "Met")
    assert chat.ordered("slow") >= 2

    fleet.gpus = 10
    fleet.put()
    fleet.run(30, lambda: chat.ordered("slow") == 0, limit=100)
    assert chat.ready("fast") >= 4


def test_the_pools_of_one_member_share_its_cap_steadily():
    fleet = Fleet(20)
    regions = [{"name": "east"}, {"name": "west"}]
    changes = {"regions": regions, "routing": GATEWAY, "fallback": FALLBACK}
    chat = fleet.add("chat", 40, {"maxGPUs": 6}, **changes)
    fleet.share()
    fleet.run(15)
    assert (chat.ordered("east"), chat.ordered("west")) == (3, 3)
    scaled = [write for write in chat.writes if isinstance(write, tuple)]
    assert not [pool for pool, _ in scaled if pool in ("east", "west")]


def test_a_replacement_takes_a_spare_gpu_and_never_one_more_than_the_budget():
    fleet = Fleet(6, "Warm")
    model = {"replicas": {"min": 3, "max": 3}}
    chat = fleet.add("chat", 9, model=model, remediation={"pods": "Replace"})
    fleet.add("bulk", 1)
    fleet.share()
    bad = chat.spoil([pod.deployment for pod in chat.engines()].index("chat"), **SLOW)
    fleet.run(20, lambda: chat.evictions and fleet.ordered() == [3, 3])
    assert (chat.evictions, chat.most_replicas) == ([bad.name], 4)


def test_a_trial_waits_for_its_gpu_and_is_not_rolled_back_for_that():
    fleet = Fleet(4)
    model, asked = {"replicas": {"min": 2, "max": 2}}, {"remediation": {"rollouts": "RollBack"}}
    chat = fleet.add("chat", 5, model=model, **asked)
    fleet.add("bulk", 1, model=model)
    fleet.share()
    chat.edit(model=KNOWN | model | {"image": "vllm/vllm-openai:next"}, **asked)
    fleet.run(15)
    assert "waits for GPUs" in chat.condition("RevisionHealthy").message

    fleet.gpus = 5
    fleet.put()
    fleet.run(40, lambda: chat.status.rollout.phase == "Promoted", limit=6)


def test_a_rollout_on_a_full_fleet_gets_a_spare_gpu():
    fleet = Fleet(5, "Warm")
    model = {"replicas": {"min": 2, "max": 2}}
    chat = fleet.add("chat", 5, model=model)
    fleet.add("bulk", 1)
    fleet.sim.kubernetes.regions[""].gpus = 5
    fleet.share()
    chat.edit(model=KNOWN | model | {"image": "vllm/vllm-openai:next"})

    def done():
        images = [pod.spec["containers"][0]["image"] for pod in chat.engines()]
        return images.count("vllm/vllm-openai:next") == 2 and fleet.ordered() == [2, 3]

    fleet.run(15, done, limit=7)


def test_spare_replicas_make_way_when_the_nodes_have_fewer_gpus_than_the_budget():
    fleet = Fleet(8, "Warm")
    chat = fleet.add("chat", 1, model={"replicas": {"min": 1, "max": 1}})
    bulk = fleet.add("bulk", 1, {"priority": 1})
    fleet.share()
    chat.edit(model=KNOWN | {"replicas": {"min": 4, "max": 4}})
    fleet.run(5)
    fleet.sim.kubernetes.regions[""].gpus = 6
    fleet.run(10)
    assert (chat.ready(), bulk.ready()) == (4, 2)
    fleet.forget()
    fleet.run(15)
    assert (chat.writes, bulk.writes) == ([], [])


def test_an_edit_that_is_not_carried_out_takes_no_gpus():
    fleet, chat, bulk = contended()
    chat.edit(mode="Observe", model=KNOWN | {"gpus": 6})
    fleet.run(3)
    assert (bulk.ordered() >= 6, fleet.status.in_use) == (True, fleet.held())


def test_a_trial_pod_is_counted_at_the_size_of_its_own_revision():
    fleet = Fleet(5)
    model, asked = {"replicas": {"min": 2, "max": 2}}, {"remediation": {"rollouts": "RollBack"}}
    chat = fleet.add("chat", 5, model=model, **asked)
    fleet.share()
    chat.edit(model=KNOWN | model | {"gpus": 4}, **asked)
    fleet.run(5)
    assert "waits for GPUs" in chat.condition("RevisionHealthy").message


def test_a_stuck_rollout_is_paid_for_by_its_own_model():
    fleet, chat, bulk = contended()
    fleet.sim.kubernetes.faults["broken"] = Faults(crashes=True)
    bulk.edit(model=KNOWN | {"image": "broken", "replicas": {"min": 1, "max": 20}})
    chat.demand = 30
    fleet.run(3, limit=9)
    fleet.run(5)
    assert (fleet.ordered(), capacity(chat).reason) == ([6, 1], "ShortOfGPUs")


@pytest.mark.parametrize("gpus", [3, 4])
def test_variants_in_entries_of_their_own_claim_the_same_traffic_once(gpus):
    fleet, variants = Fleet(gpus), [{"name": "fast"}, {"name": "slow", "priority": 1}]
    chat = fleet.add("chat", 18, {"variant": "fast"}, {"variants": variants}, routing=GATEWAY)
    fleet.members.append({"name": "chat", "variant": "slow"})
    fleet.share(10)
    assert (chat.ordered("fast"), fleet.status.short) == (gpus, f"chat fast ({5 - gpus})")

    fleet.gpus, fleet.members[0]["maxGPUs"] = 10, 2
    fleet.put()
    fleet.run(10)
    assert (chat.ordered("fast"), chat.ordered("slow") >= 3) == (2, True)


def test_a_lower_cap_waits_until_a_blind_member_can_see():
    fleet, _, bulk = contended()
    blind(bulk)
    fleet.run(3)
    had, fleet.members[1]["maxGPUs"] = bulk.ordered(), 2
    fleet.put()
    fleet.run(2)
    assert bulk.ordered() == had
    fleet.sim.prometheus.unscraped.clear()
    fleet.run(5, lambda: bulk.ordered() == 2)


def scale_by_hand(world, replicas):
    stored = world.sim.api.objects[kinds.DEPLOYMENT, NAMESPACE, world.name]
    world.sim.api.store(
        kinds.DEPLOYMENT, stored | {"spec": stored["spec"] | {"replicas": replicas}}
    )


def test_pausing_and_scaling_by_hand_takes_nothing_from_another_member():
    fleet = Fleet(10)
    fleet.add("chat", 26)
    greedy = fleet.add("greedy", 1, {"priority": 1, "maxGPUs": 2})
    fleet.share(3)
    pause(greedy)
    fleet.run(1)
    scale_by_hand(greedy, 9)
    fleet.run(2, limit=16)
    assert fleet.ordered() == [7, 9]
    assert "7 GPUs over its maxGPUs" in fleet.status.members[1].note


def test_replicas_that_are_added_by_hand_in_a_pause_stay():
    fleet = Fleet(20, "Warm")
    chat = fleet.add("chat", 5, model={"replicas": {"min": 1, "max": 6}})
    fleet.share(3)
    pause(chat)
    fleet.run(1)
    scale_by_hand(chat, 9)
    fleet.run(2)
    assert chat.ordered() == 9


def test_a_rollout_to_larger_replicas_is_charged_for_the_pods_that_exist():
    fleet = Fleet(16)
    chat, _ = fleet.add("chat", 14), fleet.add("bulk", 22, {"priority": 1})
    fleet.share(4)
    fleet.sim.kubernetes.faults["broken"] = Faults(crashes=True)
    larger = KNOWN | {"gpus": 4, "replicas": {"min": 1, "max": 20}}
    chat.edit(model=larger | {"image": "broken"})
    fleet.run(4)
    assert (fleet.ordered(), fleet.status.in_use) == ([4, 6], 14)

    chat.edit(model=larger)
    fleet.run(20, limit=24)
    assert (fleet.ordered(), fleet.held()) == ([3, 4], 16)


def test_a_restart_does_not_free_the_gpus_of_a_deleted_members_draining_pods(monkeypatch):
    monkeypatch.setattr("shorttail.sim.kubernetes.ENDPOINT_REMOVAL_SECONDS", 100)
    fleet = Fleet(8)
    chat, bulk = fleet.add("chat", 18), fleet.add("bulk", 26, {"priority": 1})
    fleet.share(3)
    fleet.models.remove(chat)
    chat.demand = 0
    for kind in (kinds.AI_DEPLOYMENT, kinds.DEPLOYMENT):
        fleet.sim.api.delete(kind, "chat", NAMESPACE)
    fleet.run(0.25)
    fleet.sim.restart_operator()
    fleet.run(5, lambda: bulk.ordered() >= 7)


def test_a_pod_that_never_stops_holds_up_the_first_priority_only_for_its_grace_period(monkeypatch):
    fleet, chat, bulk = contended()
    kubernetes, stuck = fleet.sim.kubernetes, bulk.engines()[0].name
    remove = kubernetes._remove
    monkeypatch.setattr(kubernetes, "_remove", lambda pod: pod.name == stuck or remove(pod))
    chat.demand = 18
    kubernetes.evict(stuck, fleet.sim.now)
    fleet.run(2, limit=9)
    assert capacity(chat).reason == "AwaitingGPUs"
    fleet.run(15, lambda: capacity(chat).reason != "AwaitingGPUs")


def test_a_failing_write_to_a_paused_member_does_not_make_the_budget_flap():
    fleet = Fleet(10, "Warm")
    chat = fleet.add("chat", 1, model={"replicas": {"min": 1, "max": 1}})
    bulk = fleet.add("bulk", 9, {"priority": 1})
    fleet.share(3)
    pause(bulk)
    fleet.run(1)
    api = fleet.sim.api
    api.fails = lambda write: Failure.UNAVAILABLE if write.kind is kinds.DEPLOYMENT else None
    chat.edit(model=KNOWN | {"replicas": {"min": 4, "max": 4}})
    api.writes.clear()
    fleet.run(2)
    assert 0 < sum(write.kind is kinds.GPU_BUDGET for write in api.writes) <= 3


def test_a_capped_member_can_replace_a_pod_that_never_stops(monkeypatch):
    fleet = Fleet(8)
    chat = fleet.add("chat", 30, {"maxGPUs": 4})
    fleet.add("bulk", 30, {"priority": 1})
    fleet.share(3)
    kubernetes = fleet.sim.kubernetes
    remove = kubernetes._remove
    monkeypatch.setattr(kubernetes, "_remove", lambda pod: pod.deployment == "chat" or remove(pod))
    chat.edit(model=KNOWN | {"replicas": {"min": 1, "max": 3}})
    fleet.run(1)
    chat.edit(model=KNOWN | {"replicas": {"min": 1, "max": 20}})
    fleet.run(16, lambda: fleet.ordered() == [4, 3])


def test_an_entry_with_a_region_governs_only_the_pools_there():
    fleet = Fleet(2)
    chat = fleet.add("chat", 22, {"region": "east"}, regions=TWO_REGIONS, routing=GATEWAY)
    fleet.put()
    fleet.run(15, limit=100)
    assert (chat.ordered("east"), chat.status.sla.state) == (2, "Met")
    assert chat.ordered("west") >= 4
    assert [(member.region, member.in_use) for member in fleet.status.members] == [("east", 2)]
