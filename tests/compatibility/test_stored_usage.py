"""Usage that an earlier version stored still gives the same report."""

import json

from tests.compatibility.take_samples import SAMPLES
from tests.support.profiles import GPU


def test_the_first_format_opens(hwp):
    groupings = [f"--by={each}" for each in ("project", "profile", "person", "model", "day")]
    days = ("--since=2026-03-01", "--until=2026-04-01")

    result = hwp("usage", "--from", SAMPLES / "0.2.0/usage.json", *days, *groupings, "-o", "json", check=True)

    found = json.loads(result.stdout)
    fields = ("day", "project", "projectUid", "profile", "person", "personVerified", "model", "resource")
    amounts = ("acceleratorHours", "podHours", "cost")
    assert [tuple(total[field] for field in (*fields, *amounts)) for total in found["usage"]] == [
        ("2026-03", "vision", "uid-of-vision", "a100", "ada", True, "A100", GPU, 100, 50, 250),
        ("2026-04-01", "speech", "uid-of-speech", "l40s", "lin", False, "L40S", GPU, 4, 2, 0),
        ("2026-04-01", "vision", "uid-of-vision", "a100", "ada", True, "A100", GPU, 10, 5, 25),
    ]
    assert found["gaps"] == [{"from": "2026-04-01T09:00:00Z", "to": "2026-04-01T10:00:00Z"}]


def test_cards_utilisation_labels_and_demand_open(hwp):
    def report(*flags):
        days = ("--since=2026-05-01", "--until=2026-05-01")
        return json.loads(hwp("usage", "--from", SAMPLES / "0.3.0/usage.json", *days, *flags, "-o", "json").stdout)

    [total], [demand] = report("--by=label:cost-centre")["usage"], report("--demand")["demand"]

    amounts = ("acceleratorHours", "gpuHours", "unpricedHours", "measuredHours", "busyHours", "cost")
    assert (total["labels"], [total[field] for field in amounts]) == ({"cost-centre": "research"}, [8, 4, 2, 3, 1, 15])
    amounts = ("availableHours", "heldHours", "waitingForQuotaHours", "waitingForHardwareHours")
    assert [demand[field] for field in amounts] == [192, 4, 6, 5]
