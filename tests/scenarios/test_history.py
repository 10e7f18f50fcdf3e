"""What the operator exports for `shorttail report`."""

from shorttail.api import metrics
from shorttail.kube import kinds
from tests.support.specs import GATEWAY, TWO_REGIONS
from tests.support.world import KNOWN, SLOW, World


def exported(world, gauge):
    return {labels: value for each, labels, value in world.sim.gauges(world.name) if each is gauge}


def test_a_first_start_is_no_incident_and_losing_every_node_is_one():
    world = World(demand=2, model=KNOWN)
    world.run(3)
    assert not exported(world, metrics.INCIDENT)
    world.run(5)
    world.region("only").lost = True
    world.run(1)
    assert list(exported(world, metrics.INCIDENT)) == [("Down", "NodeLost")]


def test_a_breach_has_its_cause_and_what_was_done_about_it():
    world = World(demand=6, model=KNOWN, regions=TWO_REGIONS, routing=GATEWAY).warmed()
    world.fault("east", **SLOW)
    world.run(1)
    assert list(exported(world, metrics.INCIDENT)) == [("Breached", "Slow")]
    assert any("Set traffic" in text for (text,) in exported(world, metrics.INCIDENT_ACTION))
    steps = exported(world, metrics.INCIDENT_ACTION)
    assert len(set(steps.values())) == len(steps) > 1
    assert world.pool("east").note.startswith("Slow, and not from load.")
    world.run(10)
    assert not exported(world, metrics.INCIDENT) | exported(world, metrics.INCIDENT_ACTION)


def test_gpus_are_counted_also_while_the_spec_cannot_be_read():
    world = World(demand=4, model=KNOWN | {"gpus": 2, "replicas": {"min": 2, "max": 2}}).warmed()
    gpus = exported(world, metrics.GPUS)
    assert (gpus["", "held"], gpus["", "ready"], round(gpus["", "busy"])) == (4, 4, 2)
    world.sim.put(kinds.AI_DEPLOYMENT, world.name, spec={"model": 1})
    world.run(1)
    assert exported(world, metrics.GPUS)["", "held"] == 4
