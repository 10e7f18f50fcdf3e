"""A stalled pod stays stalled until it makes progress, though its clients have all gone."""

from dataclasses import replace

from shorttail.decide.memory import Memory
from shorttail.decide.snapshot import Pool, Snapshot


def carried_over(snapshot: Snapshot, memory: Memory) -> Snapshot:
    def with_earlier(pool: Pool) -> Pool:
        still = set(memory.of(pool.name).stalled).intersection(pool.resting)
        return replace(pool, stalled=tuple(sorted(still.union(pool.stalled)))) if still else pool

    fallback = snapshot.fallback and carried_over(snapshot.fallback, memory.fallback or Memory())
    return replace(snapshot, pools=tuple(map(with_earlier, snapshot.pools)), fallback=fallback)
