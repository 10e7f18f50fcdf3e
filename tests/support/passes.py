"""One decision about a pool of one replica that has been ready for a long time."""

from dataclasses import replace

from shorttail.decide.inputs import Group, Pool, Role, Snapshot
from shorttail.decide.loop import decide
from shorttail.decide.policy import resolve
from shorttail.decide.state import GroupState, Learned, PoolState, State
from tests.support.objects import NOW
from tests.support.specs import samples, spec

POLICY = resolve(spec(), scrape_seconds=15)
NOTHING = Learned()


def decided(load, late, capacity_rps=None, learned=NOTHING, replicas=1, **before):
    """`late` of 50 requests miss the target. A second pool stands by, so breakers apply."""
    policy = replace(POLICY, capacity_rps=capacity_rps, routed=True)
    evidence = (samples([2] * late + [0.1] * (50 - late)),)
    pool = Pool("p", replicas=replicas, ready=replicas, load=load, evidence=evidence)
    standby = Pool("standby", priority=1, evidence=(samples([]),))
    was = PoolState(weight=100, ready=replicas, ready_since=0, **before)
    state = State({Role.PRIMARY: GroupState({"p": was}, learned=learned, decided_at=NOW - 60)})
    return decide(Snapshot((Group(policy, (pool, standby)),), evidence), state, NOW).primary
