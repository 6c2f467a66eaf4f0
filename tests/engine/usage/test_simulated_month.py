"""Two controllers meter a month of random events. A plain sum over every pod's life must give the same totals."""

import random
from collections import Counter
from datetime import UTC, date, datetime
from decimal import Decimal
from itertools import pairwise

import pytest
from msgspec.structs import replace

from hwprofiles.engine.quotas.quota import Quotas
from hwprofiles.engine.usage import budgets, records
from hwprofiles.engine.usage.charges import Tariff
from hwprofiles.engine.usage.meter import Meter
from hwprofiles.engine.usage.report import DEMAND, GROUPINGS, UsageQuery, report
from hwprofiles.model.cluster import Namespace
from hwprofiles.model.gpu_shares import GpuShare
from hwprofiles.model.names import QUOTA_GATE
from hwprofiles.model.node import Node
from hwprofiles.model.pod import Pod, Unplaced
from hwprofiles.model.profile_quota import Budget, ProfileQuota, QuotaLimits
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.usage import Span, UsageRecord, joined
from tests.support.profiles import GPU, as_model, cpu_profile, gpu_profile
from tests.support.usage import HOUR, seconds

DAY = 24 * HOUR
START, END = seconds("2026-01-17T13:00"), seconds("2026-02-17T13:00")
INTERVAL = HOUR
PROJECTS = ("vision", "speech", "search")
MODELS = {"node-a": "A100", "node-b": "L40S", "sliced": "T4"}
NODES = [
    Node(
        name=name,
        labels={f"{GPU}.product": model, f"{GPU}.replicas": "4" if name == "sliced" else "1"},
        allocatable={GPU: 8},
    )
    for name, model in MODELS.items()
]
BUDGET = ProfileQuota(
    name="a100", namespace="vision", profile="a100", limits=QuotaLimits(budget=Budget(1, date(2026, 1, 25)))
)
# The menu has no profile for the other models, so there a pod without a profile is unpriced.
PROFILES = {
    "gpu": as_model(gpu_profile(node={"nodeSelector": {f"{GPU}.product": "A100"}})),
    "cpu": as_model(cpu_profile()),
}
PROFILES["a100"] = as_model(gpu_profile("a100", node={"nodeSelector": {f"{GPU}.product": "A100"}}))


class Month:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.stretches = [stretch for number in range(300) for stretch in self._life_of_a_pod(number)]
        """Each is a pod, and the times between which it stayed the same."""
        self.waits = [self._wait(number) for number in range(40)]
        self.utilisation = [
            (time, {f"pod-{number}": self.random.random() for number in self.random.sample(range(300), 200)})
            for time in sorted(self.random.uniform(START, END) for _ in range(20))
        ]
        changes = sorted(self.random.uniform(START, END) for _ in range(8))
        self.prices = [
            (time, {name: Decimal(self.random.randrange(1, 900)) / 100 for name in PROFILES})
            for time in (START, *changes)
        ]
        self.changes = [*range(START - START % DAY, END, DAY), *(time for time, _ in (*self.prices, *self.utilisation))]

    def _life_of_a_pod(self, number):
        pick = self.random.choice
        start = self.random.uniform(START, END - 60)
        end = min(END, start + self.random.uniform(0.2, 1) * pick((5, 5, 600, DAY, 21 * DAY)))
        profile, person, node = pick(("gpu", "gpu", "cpu", "")), pick(("ada", "lin", "")), pick(list(MODELS))
        pod = Pod(name=f"pod-{number}", namespace=pick(PROJECTS), node=node, person=person)
        pod = replace(pod, profile=profile, profile_namespace="kube-public" if profile else "")
        resizes = sorted(self.random.uniform(start, end) for _ in range(pick((0, 0, 1, 3))))
        for since, until in pairwise((start, *resizes, end)):
            gpus = {} if profile == "cpu" else {GPU: pick((1, 2, 8))}
            shares = (GpuShare(1, memory=pick((0.25, 0.5))),) if gpus and node != "sliced" and pick((0, 0, 1)) else ()
            # Each stretch has a start of its own, as a pod that is created again does.
            requests = {"cpu": pick((500, 4000)), **({} if shares else gpus)}
            yield replace(pod, requests=requests, shares=shares, started=str(since)), since, until

    def _wait(self, number):
        pick, start = self.random.choice, self.random.uniform(START, END - DAY)
        unplaced = Unplaced(selector={f"{GPU}.product": pick(list(MODELS.values()))}, gates=pick(((), (QUOTA_GATE,))))
        pod = Pod(name=f"waits-{number}", namespace=pick(PROJECTS), requests={GPU: pick((1, 8))}, unplaced=unplaced)
        return pod, start, start + self.random.uniform(1, DAY)

    def pieces(self, since, until, gaps):
        """Cuts the time at each midnight, reading, change of price and gap. Yields each start, and the hours."""
        cuts = (*self.changes, *(edge for gap in gaps for edge in gap))
        for start, end in pairwise((since, *sorted(cut for cut in cuts if since < cut < until), until)):
            if not any(gap_start <= start < gap_end for gap_start, gap_end in gaps):
                yield start, (end - start) / HOUR

    def expected(self, gaps):
        """Returns the usage, the demand and the budget's hours."""
        totals, demand, budget = Counter(), Counter(), 0
        for pod, since, until in self.stretches:
            gpus = 1 if pod.shares else pod.requests.get(GPU, 0)
            cards = pod.shares[0].memory if pod.shares else gpus / 4 if pod.node == "sliced" else gpus
            priced_by = pod.profile or ("a100" if pod.node == "node-a" else "")
            for start, hours in self.pieces(since, until, gaps):
                price = [prices for time, prices in self.prices if time <= start][-1].get(priced_by, 0)
                readings = [values for time, values in self.utilisation if since <= time <= start]
                busy = readings[-1].get(pod.name) if readings else None
                day = datetime.fromtimestamp(start, UTC).date().isoformat()
                key = (pod.namespace, pod.profile or None, pod.person or None, MODELS[pod.node] if gpus else None, day)
                totals[*key, "accelerator_hours"] += gpus * hours
                totals[*key, "gpu_hours"] += cards * hours
                totals[*key, "pod_hours"] += hours
                totals[*key, "cost"] += float(price) * hours * (cards if pod.shares else gpus or 1)
                totals[*key, "unpriced_hours"] += 0 if priced_by else gpus * hours
                totals[*key, "measured_hours"] += 0 if busy is None else cards * hours
                totals[*key, "busy_hours"] += (busy or 0) * cards * hours
                demand[MODELS[pod.node], "held_hours"] += cards * hours
                budget += (
                    cards * hours if (pod.namespace, pod.node) == ("vision", "node-a") and day >= "2026-01-25" else 0
                )
        for model in MODELS.values():
            observed = sum(hours for _, hours in self.pieces(START, END, gaps))
            demand[model, "available_hours"] = observed * (2 if model == "T4" else 8)
        for pod, since, until in self.waits:
            model, cause = pod.unplaced.selector[f"{GPU}.product"], "quota" if pod.unplaced.gates else "hardware"
            hours = sum(hours for _, hours in self.pieces(since, until, gaps))
            demand[model, f"waiting_for_{cause}_hours"] += hours * pod.requests[GPU] / (4 if model == "T4" else 1)
        return totals, demand, budget


def cluster(prices):
    return Snapshot.of(
        *(Namespace(name=name, uid=f"uid-of-{name}") for name in PROJECTS),
        *NODES,
        *(replace(profile, hourly_price=prices[name]) for name, profile in PROFILES.items()),
        BUDGET,
    )


def tariff(prices):
    return Tariff(cluster(prices))


class Controllers:
    """Two replicas, and the records as an API server keeps them."""

    def __init__(self, prices):
        self.stored, self.pods, self.prices = {}, {}, prices
        self.meters, self.observing_since, self.measured = {}, {}, {}
        (self.quota,) = Quotas(cluster(prices)).of("vision")
        self.used = budgets.in_records([self.quota], [], cluster(prices), START)[self.quota]

    def start(self, replica, now):
        self.meters[replica] = meter = Meter(tariff(self.prices), INTERVAL + 600)
        self.observing_since[replica] = now
        for pod in self.pods.values():
            meter.update_pod(None, pod, now)
        meter.update_tariff(tariff(self.prices), now)
        meter.update_utilisation(self.measured.values(), now)
        meter.observe(Span(now, now))

    def set_pod(self, name, pod, now):
        old = self.pods.pop(name, None)
        self.measured.pop(name, None)
        self.pods |= {name: pod} if pod else {}
        for meter in self.meters.values():
            meter.update_pod(old, pod, now)

    def measure(self, values, now):
        self.measured = {name: (pod, values[name]) for name, pod in self.pods.items() if name in values}
        for meter in self.meters.values():
            meter.update_utilisation(self.measured.values(), now)

    def set_prices(self, prices, now):
        self.prices = prices
        for meter in self.meters.values():
            meter.update_tariff(tariff(prices), now)

    def write(self, replica, now, *, at_most=None):
        meter = self.meters[replica]
        meter.observe(Span(self.observing_since[replica], now))
        reading = meter.reading()
        self.used = budgets.with_reading(self.used, self.quota, reading)
        for name in list(records.records_for(reading))[:at_most]:
            extended, _ = records.with_reading(self.stored.get(name) or UsageRecord(name=str(name)), reading)
            self.stored[name] = UsageRecord.from_wire(extended.to_wire())


def run(month):
    """Returns the controllers, and the spans in which no replica ran or from which none survived."""
    controllers, chance = Controllers(month.prices[0][1]), month.random
    events = [
        *((until, 0, controllers.set_pod, pod.name, None) for pod, _, until in (*month.stretches, *month.waits)),
        *((since, 1, controllers.set_pod, pod.name, pod) for pod, since, _ in (*month.stretches, *month.waits)),
        *((time, 2, controllers.measure, values) for time, values in month.utilisation),
        *((time, 2, controllers.set_prices, prices) for time, prices in month.prices),
    ]
    events.sort(key=lambda event: event[:2], reverse=True)

    def pass_time(until):
        while events and events[-1][0] <= until:
            time, _, handle, *arguments = events.pop()
            handle(*arguments, time)

    leader, standby, gaps, now = "a", "b", [], START
    for replica in (leader, standby):
        controllers.start(replica, now)
    while now < END:
        written, now = now, min(END, now + chance.randrange(INTERVAL // 2, INTERVAL))
        pass_time(now)
        luck = chance.random() if now < END - DAY else 1
        if luck < 0.05:  # The leader is killed in the middle of a round.
            controllers.write(leader, now, at_most=chance.randrange(4))
            pass_time(now := now + 17)
            leader, standby = standby, leader
            controllers.start(standby, now)
        elif luck < 0.1:  # A former leader writes once more.
            controllers.write(standby, now)
        elif luck < 0.15:  # An upgrade. The new leader writes before the old one has made its last write.
            controllers.start(standby, now)
            pass_time(now := now + 20)
            leader, standby = standby, leader
            controllers.write(leader, now)
            controllers.write(standby, now)
        elif luck < 0.16:  # Both are killed, and come back later.
            pass_time(now := now + chance.randrange(60, 5 * HOUR))
            gaps.append(Span(written, now))
            for replica in (leader, standby):
                controllers.start(replica, now)
        controllers.write(leader, now)
    return controllers, joined(gaps)


@pytest.mark.parametrize("seed", [2])
def test_a_month_with_failovers_matches_an_independent_sum(seed):
    month = Month(seed)
    controllers, gaps = run(month)
    stored, (usage, demand, budget) = controllers.stored.values(), month.expected(gaps)

    def reported(by):
        query = UsageQuery(date(2026, 1, 1), date(2026, 2, 28), by)
        return report(stored, query, currency="USD", now=datetime.fromtimestamp(END, UTC))

    found, fields = reported(tuple(GROUPINGS)), {key[-1] for key in usage}
    totals = {
        (total.project, total.profile, total.person, total.model, total.day, field): getattr(total, field) or 0
        for total in found.usage
        for field in fields
    }
    by_model = {row.model: row for row in reported(DEMAND).demand}
    from_records = budgets.in_records([controllers.quota], stored, cluster(controllers.prices), END)
    assert len(gaps) > 2
    assert found.gaps == gaps
    assert all(sum(amount > 0 for key, amount in totals.items() if key[-1] == field) > 50 for field in fields)
    assert totals == pytest.approx(dict(usage), rel=0.001, abs=0.0001)
    assert {(model, field): getattr(by_model[model], field) for model, field in demand} == pytest.approx(
        demand, rel=0.001
    )
    assert [controllers.used.hours, from_records[controllers.quota].hours] == pytest.approx([budget] * 2, rel=0.001)
    assert budget > 100
