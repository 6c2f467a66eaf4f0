"""Follows what is held over time, so that the usage of any recent span can be told exactly.

A standby keeps a meter too. When it takes over, it adds what happened since the last leader's last write.
"""

from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from msgspec import Struct

from hwprofiles.engine.usage.cards import CARD
from hwprofiles.engine.usage.charges import AnyAccount, BudgetAccount, Charge, Holding, Measured, Rates, Subject, Tariff
from hwprofiles.engine.usage.demand import Waiting
from hwprofiles.model.kueue_workload import QueuedWork
from hwprofiles.model.pod import Pod
from hwprofiles.model.usage import DEMAND_SHARD, HOUR_SECONDS, Account, Demand, Span, UsageRow, joined, shard_of

_FOREVER = float("inf")
_NOTHING = Rates()
# Accounts return to the same few amounts, so the levels that a meter remembers can share them.
_plus = lru_cache(maxsize=4096)(Rates.plus)


class _Level(Struct, gc=False):
    """What an account holds between two changes."""

    account: AnyAccount
    rates: Rates
    start: float
    end: float = _FOREVER


@dataclass(frozen=True)
class MeterReading:
    observed: tuple[Span, ...]
    levels: dict[int, list[_Level]]
    """By shard."""
    budgets: dict[BudgetAccount, list[_Level]]

    def rows(self, shard: int, spans: Iterable[Span]) -> Iterator[UsageRow]:
        """An account may have several."""
        for account, rates, seconds in _within(self.levels.get(shard, ()), spans):
            if isinstance(account, Account):
                # A node that has lost a GPU can offer fewer than its pods hold, which leaves less than none idle.
                accelerators, pods, cost, cards, unpriced, measured, busy = (max(0, float(n)) * seconds for n in rates)
                details = cards / CARD, unpriced, measured / CARD, busy / CARD
                yield UsageRow.of(account, accelerators, pods, cost / HOUR_SECONDS, *details)

    def demand(self, shard: int, spans: Iterable[Span]) -> dict[Demand, float]:
        """In seconds of whole cards."""
        totals: dict[Demand, float] = {}
        for account, rates, seconds in _within(self.levels.get(shard, ()), spans):
            if isinstance(account, Demand):
                totals[account] = totals.get(account, 0) + rates.cards * seconds / CARD
        return totals

    def budget_seconds(self, account: BudgetAccount, spans: Iterable[Span]) -> float:
        """Of whole cards."""
        return sum(rates.cards * seconds for _, rates, seconds in _within(self.budgets.get(account, ()), spans)) / CARD


def _within(levels: Sequence[_Level], spans: Iterable[Span]) -> Iterator[tuple[AnyAccount, Rates, float]]:
    for span in spans:
        for level in levels:
            if (seconds := min(level.end, span.end) - max(level.start, span.start)) > 0:
                yield level.account, level.rates, seconds


class Meter:
    """Each pod's event costs the same in a cluster of any size. It remembers `memory_seconds` of observed time."""

    def __init__(self, tariff: Tariff, memory_seconds: int) -> None:
        self._tariff = tariff
        self._memory_seconds = memory_seconds
        self._counts: Counter[Subject] = Counter()
        self._charges: dict[Subject, tuple[Charge, ...]] = {}
        self._measured: dict[str, Measured] = {}
        self._of_nodes: tuple[Charge, ...] = ()
        self._levels: dict[AnyAccount, _Level] = {}
        self._past: deque[_Level] = deque()
        self._observed: deque[Span] = deque()
        self._now = 0.0

    def update_pod(self, old: Pod | None, new: Pod | None, now: float) -> None:
        before, after = Holding.of(old) or Waiting.of(old), Holding.of(new) or Waiting.of(new)
        if old and self._measured and (before != after or (new and new.started != old.started)):
            self._count(self._measured.pop(old.key, None), -1, now)
        if before != after:
            self._count(before, -1, now)
            self._count(after, 1, now)

    def update_queued(self, old: QueuedWork | None, new: QueuedWork | None, now: float) -> None:
        change = Waiting.in_queue(new)
        change.subtract(Waiting.in_queue(old))
        for waiting, times in change.items():
            self._count(waiting, times, now)

    def update_utilisation(self, pods: Iterable[tuple[Pod, float]], now: float) -> None:
        """Each value holds until the next call, or until its pod ends. All other pods are unmeasured."""
        measured = {pod.key: Measured(holding, value) for pod, value in pods if (holding := Holding.of(pod))}
        change = Counter(measured.values())
        change.subtract(self._measured.values())
        self._measured = measured
        for subject, times in change.items():
            self._count(subject, times, now)

    def update_tariff(self, tariff: Tariff, now: float) -> None:
        """From `now` on. What came before keeps its price."""
        self._tariff = tariff
        for subject, count in self._counts.items():
            if (charges := tuple(tariff.charges_of(subject))) != self._charges[subject]:
                self._add(self._charges[subject], -count, now)
                self._add(charges, count, now)
                self._charges[subject] = charges
        if (charges := tuple(tariff.of_nodes())) != self._of_nodes:
            self._add(self._of_nodes, -1, now)
            self._add(charges, 1, now)
            self._of_nodes = charges

    def observe(self, span: Span) -> None:
        """Says that the meter was told of every change in this span. No other time is ever counted.

        The past is kept from the first call on, so that call may be for an empty span.
        """
        earlier = (each for each in self._observed if each.start < each.end)
        self._observed = observed = deque(joined((*earlier, span)))
        excess = sum(end - start for start, end in observed) - self._memory_seconds
        while excess > 0:
            start, end = observed.popleft()
            if start + excess < end:
                observed.appendleft(Span(start + excess, end))
            excess -= end - start
        while self._past and self._past[0].end <= observed[0].start:
            self._past.popleft()

    def reading(self) -> MeterReading:
        """Later changes lie after its observed time, so they do not alter it."""
        reading = MeterReading(tuple(span for span in self._observed if span.start < span.end), {}, {})
        for level in (*self._past, *self._levels.values()):
            if isinstance(account := level.account, BudgetAccount):
                reading.budgets.setdefault(account, []).append(level)
            else:
                shard = shard_of(account.project) if isinstance(account, Account) else DEMAND_SHARD
                reading.levels.setdefault(shard, []).append(level)
        return reading

    def _count(self, subject: Subject | None, times: int, now: float) -> None:
        if subject is None or not times:
            return
        self._counts[subject] += times
        if subject not in self._charges:
            self._charges[subject] = ()  # Should the next line fail, `update_tariff` still finds the pod.
            self._charges[subject] = tuple(self._tariff.charges_of(subject))
        self._add(self._charges[subject], times, now)
        if not self._counts[subject]:
            del self._counts[subject], self._charges[subject]

    def _add(self, charges: Iterable[Charge], times: int, now: float) -> None:
        self._now = now = max(self._now, now)  # A clock may be set back.
        for account, more in charges:
            last = self._levels.pop(account, None) or _Level(account, _NOTHING, now)
            if self._observed and last.start < now:
                last.end = now
                self._past.append(last)
            if any(rates := _plus(last.rates, more, times)):
                self._levels[account] = _Level(last.account, rates, now)
