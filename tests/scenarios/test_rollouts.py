"""A new revision: tried on one pod with RollBack, and otherwise only blamed for what it does."""

import pytest

from shorttail.kube import kinds
from shorttail.sim.apiserver import Failure
from shorttail.sim.engines import Faults
from tests.support.specs import GATEWAY, existing
from tests.support.world import KNOWN, SLOW, World

GOOD, NEW = "vllm/vllm-openai:v0.33.0", "vllm/vllm-openai:v0.34.0"
A_FIFTH_LATE = SLOW | {"delayed_percent": 20}
ROLL_BACK = {"rollouts": "RollBack"}
TWO_EQUAL = {
    "regions": [{"name": n, "minReplicas": 2} for n in ("east", "west")],
    "routing": GATEWAY,
}
QUEUE = {"frontDoor": {"queue": {}}, "routing": GATEWAY}


class Rollout(World):
    def __init__(self, replicas=3, demand=4, remediation=ROLL_BACK, model=None, **changes):
        model = KNOWN | {"replicas": {"min": replicas, "max": 8}} | (model or {})
        self._given, self.most_new = changes | {"model": model, "remediation": remediation}, 0
        super().__init__(demand=demand, **self._given)
        self.warmed()

    def edit_model(self, **model):
        self._given["model"] = self._given["model"] | model
        self.edit(**self._given)

    def roll(self, **faults):
        self.sim.kubernetes.faults[NEW] = Faults(**faults)
        self.edit_model(image=NEW)
        self.step()
        return self

    def step(self):
        super().step()
        self.most_new = max(self.most_new, self.images().count(NEW))

    def images(self):
        pods = (p for p in self.sim.kubernetes.pods if not (p.is_door or p.deleted_at))
        return sorted(pod.spec["containers"][0]["image"] for pod in pods)

    def until_phase(self, phase, minutes):
        return self.run_until(lambda: self.status.rollout.phase == phase, minutes)


@pytest.mark.parametrize("shape", [{}, TWO_EQUAL, QUEUE], ids=["one pool", "two regions", "queue"])
@pytest.mark.parametrize(
    ("fault", "ending"),
    [
        (SLOW, "Worse"),
        (A_FIFTH_LATE, "Worse"),
        ({"error_percent": 25}, "Worse"),
        ({"stall": True}, "Stalled Worse"),
        ({"crashes": True}, "NoStart"),
    ],
    ids=str,
)
def test_a_bad_revision_reaches_one_pod_and_is_rolled_back(shape, fault, ending):
    world = Rollout(**shape)
    before = set(world.engines())
    world.roll(**fault).until_phase("RolledBack", 15)
    world.run(20)
    assert world.status.rollout.ending in ending.split()
    assert world.most_new == 1
    assert before <= set(world.engines())
    assert set(world.images()) == {GOOD}
    assert (world.condition("Ready").status, world.status.reason) == ("False", "RolledBack")
    assert (world.events.count("Trying"), world.events.count("RolledBack")) == (1, 1)
    assert not [w for w in world.sim.api.writes if w.kind is kinds.AI_DEPLOYMENT and not w.part]


def test_status_has_both_sets_of_figures():
    world = Rollout().roll(**A_FIFTH_LATE)
    world.until_phase("RolledBack", 15)
    late, errors = world.status.rollout.figures
    assert late.trial.missed / late.trial.requests == pytest.approx(0.2, abs=0.07)
    assert late.last_good.requests == pytest.approx(3 * late.trial.requests, rel=0.05)
    assert late.last_good.missed == errors.trial.missed == 0
    assert (
        f"{late.trial.missed} of {late.trial.requests} requests missed 750ms"
        in world.status.summary
    )


@pytest.mark.parametrize("shape", [{}, TWO_EQUAL, QUEUE], ids=["one pool", "two regions", "queue"])
def test_a_harmless_revision_is_promoted_and_fails_no_request(shape):
    world = Rollout(**shape).roll()
    assert world.until_phase("Promoted", 12) > 300 + 2 * 120
    assert world.most_new == 1
    assert world.late_share(25) < 0.01
    assert set(world.images()) == {NEW}
    assert not [pod for pod in world.engines() if "trial" in pod.name]
    assert not world.clients.tally.lost
    assert {c.status for c in world.status.conditions} == {"True"}


def test_a_flag_that_shrinks_the_batch_is_rolled_back_and_learned_capacity_is_kept():
    world = Rollout(demand=6, model={"capacity": None})
    world.run(10)
    learned = world.status.capacity
    world.edit_model(args=["--max-num-seqs=2"])
    world.step()
    world.until_phase("RolledBack", 15)
    assert world.status.capacity.learned_for == learned.learned_for
    assert world.status.capacity.tokens_per_second >= learned.tokens_per_second


def test_the_pool_still_scales_on_the_last_good_revision():
    world = Rollout().roll(**SLOW)
    world.until_phase("RolledBack", 10)
    world.demand = 18
    world.run(10)
    assert world.images() == [GOOD] * world.ordered("only")
    assert world.ordered("only") >= 5


def test_a_new_region_in_the_same_edit_gets_the_last_good_revision():
    world = Rollout(replicas=2, regions=TWO_EQUAL["regions"][:1], routing=GATEWAY)
    world._given |= TWO_EQUAL
    world.roll(**SLOW).until_phase("RolledBack", 10)
    assert (world.most_new, world.ready("west")) == (1, 2)


def test_the_edit_that_asks_for_roll_back_is_tried_too():
    world = Rollout(remediation={})
    world._given["remediation"] = ROLL_BACK
    world.roll(**SLOW).until_phase("RolledBack", 10)


def test_the_next_edit_tries_again_and_undoing_the_edit_ends_it():
    world = Rollout().roll(**SLOW)
    world.until_phase("RolledBack", 10)
    world.edit_model(replicas={"min": 3, "max": 9})
    world.until_phase("Trying", 1)
    world.edit_model(image=GOOD)
    world.run(1)
    assert (world.status.rollout, world.images()) == (None, [GOOD] * 3)
    assert world.condition("Ready").status == "True"


def test_a_second_revision_takes_the_place_of_the_first_and_not_its_counts():
    world = Rollout().roll(**A_FIFTH_LATE)
    world.run_until(lambda: world.status.rollout.windows == 1, 10)
    world.edit_model(image="vllm/vllm-openai:v0.35.0")
    world.step()
    world.until_phase("Promoted", 15)
    assert world.status.rollout.figures[0].trial.missed == 0


def test_an_annotation_promotes_that_revision_and_no_other():
    world = Rollout().roll(**SLOW)
    world.until_phase("RolledBack", 10)
    world.annotate({"shorttail.dev/promote": "0badcafe"})
    world.run(2)
    assert NEW not in world.images()
    world.annotate({"shorttail.dev/promote": f" {world.status.rollout.revision}\n"})
    world.run(20)
    assert (set(world.images()), world.status.rollout.ending) == ({NEW}, "Forced")


@pytest.mark.parametrize("minutes", [1, 7, 9, 20])
@pytest.mark.parametrize(("fault", "phase"), [({}, "Promoted"), (A_FIFTH_LATE, "RolledBack")])
def test_a_restart_changes_nothing(minutes, fault, phase):
    world, twin = (Rollout().roll(**fault) for _ in range(2))
    for each in (world, twin):
        each.run(minutes)
    world.restart()
    for each in (world, twin):
        each.run(21 - minutes)
    assert (world.status.rollout, world.status.rollout.phase) == (twin.status.rollout, phase)
    assert world.images() == twin.images()


def test_a_lost_status_only_means_another_trial():
    world = Rollout().roll(**SLOW)
    world.until_phase("RolledBack", 10)
    del world.sim.api.objects[kinds.AI_DEPLOYMENT, "sim", "chat"]["status"]
    world.restart()
    world.run(15)
    assert (world.status.rollout.phase, world.most_new) == ("RolledBack", 1)


def test_a_deleted_deployment_comes_back_with_the_last_good_revision():
    world = Rollout().roll(**SLOW)
    world.until_phase("RolledBack", 10)
    world.sim.api.delete(kinds.DEPLOYMENT, "chat", "sim")
    world.run(10)
    assert world.images() == [GOOD] * 3


def test_a_rollback_does_not_wait_for_other_writes():
    world = Rollout().roll(**SLOW)
    world.sim.api.fails = lambda w: Failure.REFUSED if w.kind is kinds.SERVICE else None
    world.restart()
    world.run(10)
    assert NEW not in world.images()


def test_with_too_little_traffic_the_trial_goes_on_until_there_is_enough():
    world = Rollout(demand=0).roll()
    world.run(10)
    writes = world.status_writes
    world.run(60)
    assert (world.status.reason, world.status_writes) == ("Trying", writes)
    world.demand = 0.1
    assert world.until_phase("Promoted", 90) > 20 * 60


def test_a_pool_of_one_shares_its_traffic_with_the_trial_pod():
    world = Rollout(replicas=1, demand=2).roll(**A_FIFTH_LATE)
    world.until_phase("RolledBack", 15)


def test_with_no_spare_gpu_the_trial_waits_and_says_so():
    world = Rollout()
    world.region("only").gpus = 3
    world.roll().run(60)
    assert (world.status.reason, world.status.rollout.phase) == ("RolloutBlocked", "Trying")
    assert (world.ready("only"), world.condition("CapacityAvailable").status) == (3, "True")
    world.edit_model(rollout="ReplaceFirst")
    world.until_phase("Promoted", 15)
    world.run(25)
    assert world.images() == [NEW] * 3


def test_a_borrowed_replica_comes_back_after_a_rollback():
    world = Rollout(model={"rollout": "ReplaceFirst"})
    world.region("only").gpus = 3
    world.roll(**SLOW).until_phase("RolledBack", 10)
    world.run(10)
    assert [w for w in world.writes if w[0] == "only"] == [("only", 2), ("only", 3)]


def test_a_trial_pod_with_no_metrics_is_rolled_back():
    world = Rollout().roll()
    world.sim.prometheus.unscraped = {p.deployment for p in world.sim.kubernetes.pods} - {"chat"}
    world.until_phase("RolledBack", 12)
    assert world.status.rollout.ending == "NoMetrics"


@pytest.mark.parametrize("stop", ["prometheus", "pause"])
def test_nothing_is_decided_blind_or_paused(stop):
    world = Rollout().roll()
    world.run(6)
    world.sim.prometheus.down = stop == "prometheus"
    world.annotate({"shorttail.dev/pause-until": "2030-01-01T00:00:00Z"} if stop == "pause" else {})
    world.run(30)
    assert (world.status.rollout.phase, world.images()) == ("Trying", [GOOD] * 3 + [NEW])


def test_a_fix_for_a_revision_that_never_served_is_not_held_up():
    world = World(remediation=ROLL_BACK)
    world.sim.kubernetes.faults[GOOD] = Faults(crashes=True)
    world.run(10)
    world.edit(remediation=ROLL_BACK, model={"image": NEW})
    world.run(6)
    assert (world.status.rollout.ending, world.ready()) == ("NothingServes", 1)


@pytest.mark.parametrize("change", [{"name": "other"}, {"port": 9000}])
def test_an_edit_that_old_and_new_pods_cannot_share_skips_the_trial(change):
    world = Rollout()
    world.edit_model(image=NEW, **change)
    world.run(20)
    assert (world.status.rollout, world.images()) == (None, [NEW] * 3)


def test_by_default_a_rollout_takes_a_cold_start_for_each_pod_and_is_blamed_for_its_breach():
    world = Rollout(remediation={}).roll(**SLOW)
    world.run_until(lambda: world.status.reason == "BadRevision", 7)
    assert "The breach began with the rollout of revision" in world.status.summary
    assert "RollBack" in world.condition("RevisionHealthy").message
    assert world.run_until(lambda: world.images() == [NEW] * 3, 10) <= 2 * 300
    world.restart()
    world.run(60)
    assert (world.status.reason, world.events.count("BadRevision")) == ("BadRevision", 1)
    assert not [e for e in world.events if e.endswith("Pod")]
    world.edit_model(image=GOOD)
    world.run(25)
    assert world.condition("RevisionHealthy").status == "True"


def test_a_rollout_of_an_existing_deployment_is_blamed_too():
    pool = {"deployment": "chat", "service": "chat", "port": 8000}
    world = World(model=existing(pool, **KNOWN, replicas={"min": 3, "max": 3}))
    world.put_deployment("chat", GOOD)
    world.demand = 4
    world.warmed()
    world.sim.kubernetes.faults[NEW] = Faults(**SLOW)
    world.put_deployment("chat", NEW)
    world.run_until(lambda: world.status.reason == "BadRevision", 7)
    assert "kubectl rollout undo deployment/chat" in world.condition("RevisionHealthy").message


@pytest.mark.parametrize(
    ("minutes", "trouble"),
    [
        (16, lambda world: setattr(world, "demand", 30)),
        (16, lambda world: world.spoil(0, **SLOW)),
        (6, lambda world: world.spoil(0, **SLOW)),
        (30, lambda world: world.sim.kubernetes.faults.update({NEW: Faults(**SLOW)})),
    ],
    ids=["a burst", "one new pod", "an old pod", "much later"],
)
def test_a_revision_is_not_blamed_for_a_breach_with_another_cause(minutes, trouble):
    world = Rollout(remediation={}).roll()
    world.run(minutes)
    trouble(world)
    world.run_until(lambda: world.status.sla.state == "Breached", 3)
    world.run(4)
    assert "BadRevision" not in world.events


def test_a_revision_that_was_rolled_back_is_not_promoted_during_an_outage():
    world = Rollout().roll(**SLOW)
    world.until_phase("RolledBack", 10)
    world.region("only").lost = True
    world.run(2)
    world.edit_model(replicas={"min": 4, "max": 8})
    world.run(2)
    world.region("only").lost = False
    world.until_phase("RolledBack", 15)
    assert world.most_new == 1


def test_a_bad_old_pod_does_not_excuse_a_bad_revision():
    world = Rollout()
    world.spoil(0, **SLOW)
    world.roll(**A_FIFTH_LATE).until_phase("RolledBack", 15)


@pytest.mark.parametrize("fault", [SLOW, {"crashes": True}], ids=str)
def test_undoing_a_rollout_that_goes_badly_needs_no_trial(fault):
    world = Rollout(remediation={}).roll(**fault)
    world.run(7)
    world._given["remediation"] = ROLL_BACK
    world.edit_model(image=GOOD)
    world.run(11)
    assert (world.status.rollout, world.images()) == (None, [GOOD] * 3)


@pytest.mark.parametrize("pinned", [0, 3])
def test_a_pin_holds_during_a_trial(pinned):
    world = Rollout(model={"rollout": "ReplaceFirst"}).roll()
    until = {"shorttail.dev/pin-until": "2030-01-01T00:00:00Z"}
    world.annotate(until | {"shorttail.dev/pin-replicas": str(pinned)})
    world.run(1)
    assert world.images() == [GOOD] * pinned + [NEW] * bool(pinned)


def test_a_trial_that_the_api_server_refuses_is_rolled_back():
    world = Rollout()
    world.sim.api.fails = lambda write: Failure.REFUSED if "trial" in write.name else None
    world.roll().until_phase("RolledBack", 5)


def test_a_trial_pod_that_ceases_to_be_ready_is_rolled_back():
    world = Rollout().roll()
    world.run(6)
    pod = world.engines()[-1]
    pod.running, pod.engine, pod.ready_at = False, None, world.now + 3600
    world.until_phase("RolledBack", 5)


def test_a_last_good_revision_that_has_been_mangled_is_ignored():
    world = Rollout().roll(**SLOW)
    body = world.sim.api.objects[kinds.DEPLOYMENT, "sim", "chat"]
    notes = body["metadata"]["annotations"]
    mangled = {key: text.replace(f'"{GOOD}"', "5") for key, text in notes.items()}
    world.sim.put(
        kinds.DEPLOYMENT, "chat", body["metadata"] | {"annotations": mangled}, spec=body["spec"]
    )
    world.restart()
    world.run(1)
    assert world.condition("Ready").status == "True"


def young_trial(**faults):
    """The trial pod has just become ready, and the window is full of the others' good times."""
    world = Rollout(sla={"window": "30m"})
    world.run(30)
    world.roll(**faults).run_until(lambda: len(world.engines()) == 4, 6)
    return world


def test_a_young_trial_pod_is_not_blamed_for_a_fault_that_every_pod_has():
    world = young_trial()
    world.sim.kubernetes.faults |= dict.fromkeys([GOOD, NEW], Faults(**SLOW))
    world.run(5)
    assert world.status.rollout.phase == "Trying"


def test_a_ruinous_revision_is_rolled_back_before_the_window_is_full():
    young_trial(**SLOW).until_phase("RolledBack", 2)
