"""One front door's pod. Its queues are the real ones, and only the network around them is not."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

from shorttail.api.frontdoor import DoorConfig, Ending, Upstream, priority_label
from shorttail.api.names import EASY_HEADER, HEDGE_POOLS_HEADER
from shorttail.dispatch.allowance import Allowance
from shorttail.dispatch.dispatcher import Dispatcher
from shorttail.dispatch.neighbours import Neighbours
from shorttail.dispatch.settings import Classes, PoolSettings
from shorttail.dispatch.tickets import Declined, Fate, Prompt, Ticket
from shorttail.sim.clients import Call, Loss
from shorttail.sim.door_counters import DoorCounters
from shorttail.sim.engines import Engine

_CHARACTERS_A_TOKEN = 4


class Network(Protocol):
    def counters(self, label: str) -> DoorCounters: ...

    def engine_at(self, pool: str, address: str) -> Engine | Declined | None:
        """None if nothing accepts a connection there."""

    def door_of(self, pool: str) -> "Door | None": ...


@dataclass(eq=False)
class _Visit:
    call: Call
    pool: Upstream
    ticket: Ticket
    may_fall_back: bool = False


@dataclass(eq=False, kw_only=True, slots=True)
class _Leg(Call):
    """A request between a front door and an engine. What becomes of it is news for the door."""

    report: Callable[[float | Loss | None], None] = field(repr=False)

    def on_first_token(self, now: float) -> None:
        self.report(now)

    def on_end(self, now: float) -> None:
        self.report(None)

    def on_lost(self, loss: Loss) -> None:
        self.report(loss)


class Door:
    def __init__(self, config: DoorConfig, network: Network) -> None:
        self.pools = {upstream.pool: upstream for upstream in config.upstreams}
        self.dispatchers = {
            name: Dispatcher(PoolSettings.of(config, each), partial(self._count_demotion, name))
            for name, each in self.pools.items()
        }
        self.visits: dict[Ticket, _Visit] = {}
        self._queues, self._network = config.queue is not None, network
        self._classes, self._allowance = Classes(config.queue), Allowance(config.fallback_percent)
        self._small = next((each for each in config.upstreams if each.fallback), None)
        self._neighbours = Neighbours()
        self._news: list[Callable[[float], None]] = []

    def receive(self, pool: Upstream, call: Call, now: float, *, may_move: bool = True) -> None:
        visit = _Visit(call, pool, self._ticket(call))
        if may_move and self._queues and not (pool.fallback or visit.ticket.terms.priority):
            left = (call.headers or {}).get(EASY_HEADER)
            visit.may_fall_back = bool(self._small or pool.fallback_to) and self._allowance.earn(
                left
            )
            visit.ticket.may_overflow = visit.may_fall_back or bool(pool.overflow_to)
        visit.ticket.notify = lambda: self._news.append(partial(self._on_settled, visit))
        self.visits[visit.ticket] = visit
        self._counters(visit).arrivals += 1
        self.dispatchers[pool.pool].submit(visit.ticket, now)
        self.catch_up(now)

    def would_be_on_time(self, pool: str, call: Call, now: float) -> bool:
        return self.dispatchers[pool].would_be_on_time(self._ticket(call), now)

    def catch_up(self, now: float) -> None:
        while self._news:
            self._news.pop(0)(now)

    def tick(self, now: float) -> None:
        for name, dispatcher in self.dispatchers.items():
            for ticket in dispatcher.line:
                if self.visits[ticket].call.gives_up_at <= now:
                    self._end(self.visits[ticket], Loss.GAVE_UP, now)
            if address := dispatcher.slots.to_read(crowded := bool(dispatcher.line), now):
                engine = self._network.engine_at(name, address)
                gauges = engine.gauges() if isinstance(engine, Engine) else None
                dispatcher.slots.read(address, gauges, crowded, now)
            dispatcher.tick(now)
        self.catch_up(now)

    def kill(self) -> None:
        """The engines finish what they were sent, where real ones would drop it."""
        for visit in self.visits.values():
            visit.call.on_lost(Loss.CUT)
        self.visits.clear()

    def _ticket(self, call: Call) -> Ticket:
        prompt = Prompt(_CHARACTERS_A_TOKEN * call.prompt_tokens)
        terms = self._classes.of(call.headers or {})
        return Ticket(call.arrived_at, lambda: None, terms, prompt, prompt.characters)

    def _on_settled(self, visit: _Visit, now: float) -> None:
        if visit.ticket not in self.visits:
            return
        if visit.ticket.fate is Fate.SENT:
            self._send(visit, now)
        elif visit.ticket.fate is not Fate.AT_RISK:
            self._end(visit, Loss.REFUSED, now, Ending.SHED)
        elif not self._move(visit, now):
            self.dispatchers[visit.pool.pool].submit(visit.ticket, now)

    def _send(self, visit: _Visit, now: float) -> None:
        call, ticket, dispatcher = visit.call, visit.ticket, self.dispatchers[visit.pool.pool]

        def report(news: float | Loss | None) -> None:
            self._news.append(partial(self._on_news, visit, news))

        engine = self._network.engine_at(visit.pool.pool, ticket.address)
        if isinstance(engine, Engine):
            sizes = call.prompt_tokens, call.output_tokens
            engine.submit(
                _Leg(*sizes, now, tally=call.tally, gives_up_at=call.gives_up_at, report=report)
            )
        elif engine:
            dispatcher.declined(ticket, engine, now)
            self._send(visit, now)
        elif dispatcher.unreachable(ticket):
            dispatcher.submit(ticket, now)
        elif not (self._queues and self._move(visit, now, down=True)):
            self._end(visit, Loss.FAILED, now)

    def _on_news(self, visit: _Visit, news: float | Loss | None, now: float) -> None:
        call, ticket, dispatcher = visit.call, visit.ticket, self.dispatchers[visit.pool.pool]
        if ticket not in self.visits:
            return
        if isinstance(news, float):
            dispatcher.first_token(ticket, news)
            self._counters(visit).first_token.observe(news - call.arrived_at)
            call.on_first_token(news)
        elif news in (Loss.FAILED, Loss.REFUSED) and ticket.address and not ticket.declined_by:
            dispatcher.declined(ticket, Declined.FOR_NOW, now)
            dispatcher.submit(ticket, now)
        else:
            if news is None:
                call.on_end(now)
            gap = None if news else call.tally.token_seconds[-1]
            if news is not Loss.GAVE_UP:
                dispatcher.ended(ticket, news is not None, gap, now)
            self._end(visit, news, now)

    def _move(self, visit: _Visit, now: float, *, down: bool = False) -> bool:
        """In the order of `frontdoor.asking`."""
        pool, call, small = visit.pool, visit.call, self._small
        found = self._neighbour(pool.overflow_to or (), call, now)
        last_resort = down and pool.only_pool
        if not found and visit.may_fall_back and (self._allowance.has_room or last_resort):
            if small and (last_resort or self.would_be_on_time(small.pool, call, now)):
                found = self, small
            if found := found or self._neighbour(pool.fallback_to or (), call, now):
                self._allowance.spend()
        if found:
            self._end(visit, None, now, Ending.OVERFLOWED)
            call.tally.sent_to.update({pool.pool: -1, found[1].pool: 1})
            found[0].receive(found[1], call, now, may_move=False)
        return found is not None

    def _neighbour(
        self, pools: Iterable[str], call: Call, now: float
    ) -> "tuple[Door, Upstream] | None":
        allowed = (call.headers or {}).get(HEDGE_POOLS_HEADER)
        for other in self._neighbours.to_try(pools, allowed, now):
            if (door := self._network.door_of(other)) is None:
                self._neighbours.unreachable(other, now)
            elif door.would_be_on_time(other, call, now):
                return door, door.pools[other]
            else:
                self._neighbours.declined(other, now)
        return None

    def _end(
        self, visit: _Visit, loss: Loss | None, now: float, ending: Ending | None = None
    ) -> None:
        call, counters = visit.call, self._counters(visit)
        if (ticket := visit.ticket).fate is Fate.SENT:
            used = self._network.counters(visit.pool.pool).slot_seconds
            used[priority_label(ticket.terms.priority)] += now - ticket.sent_at
        del self.visits[ticket]
        self.dispatchers[visit.pool.pool].leave(visit.ticket, now)
        cut = loss is Loss.CUT and call.first_token_at
        ending = ending or (Ending.CUT if cut else _ENDINGS[loss])
        counters.endings[ending] += 1
        if ending is Ending.ANSWERED:
            counters.end_to_end.observe(now - call.arrived_at)
        elif ending is Ending.ABANDONED:
            counters.left.observe(now - call.arrived_at)
        if loss:
            call.on_lost(loss)

    def _counters(self, visit: _Visit) -> DoorCounters:
        return self._network.counters(visit.ticket.terms.label(visit.pool.pool))

    def _count_demotion(self, pool: str, _: Ticket) -> None:
        self._network.counters(pool).demoted += 1


_ENDINGS: Mapping[Loss | None, Ending] = {
    None: Ending.ANSWERED,
    Loss.FAILED: Ending.FAILED,
    Loss.CUT: Ending.FAILED,
    Loss.REFUSED: Ending.REFUSED,
    Loss.GAVE_UP: Ending.ABANDONED,
}
