import pytest
from msgspec.structs import replace

from hwprofiles.engine.usage.utilisation import IdleRun, continued, read
from hwprofiles.model.gpu_readings import Labels, Series
from hwprofiles.model.gpu_shares import GpuShare
from hwprofiles.model.node import Node
from hwprofiles.model.pod import Pod
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.times import rfc3339
from tests.support.profiles import GPU

NOW, UTIL, ENGINE = 10_000, "DCGM_FI_DEV_GPU_UTIL", "DCGM_FI_PROF_GR_ENGINE_ACTIVE"
MIG, AMD = "nvidia.com/mig-1g.10gb", "amd.com/gpu"
NODE = Node(name="node", allocatable={GPU: 8, MIG: 7, AMD: 8})
POD = Pod(name="work", namespace="team", node="node", requests={GPU: 1}, started=rfc3339(0))
IDLE = [0] * 14


def series(values=IDLE, *, metric=UTIL, until=NOW, pod="work", uuid="a", **labels):
    """One sample every 15 seconds. None is a scrape that failed."""
    samples = [(until - 15 * age, str(value)) for age, value in enumerate(reversed(values)) if value is not None]
    return Series(Labels(name=metric, namespace="team", pod=pod, uuid=uuid, **labels), samples[::-1])


def readings(*all_series, pod=POD, node=NODE, others=(), now=NOW):
    return read(all_series, Snapshot.of(pod, node, *others), now, 60)


def test_the_utilisation_is_the_mean_of_the_interval_over_all_of_a_pod_s_gpus():
    two = (series([100] * 10 + [20, 40, 20, 40]), series([0.9] * 14, metric=ENGINE), series(uuid="b"))

    found, _ = readings(*two, pod=replace(POD, requests={GPU: 2}))

    assert (found[POD.key].utilisation, found[POD.key].idle) == (0.15, None)


@pytest.mark.parametrize(
    ("all_series", "idle_for"),
    [
        ([series()], 195),
        ([series([0, 0, 80, 0, 0])], 15),
        ([series([0, 0, None, 0, 0])], 60),
        ([series([0, 0, 0, None, None, None, 0, 0])], 15),
        ([series(), series([0, 0.3, 0, 0, 0], metric=ENGINE)], 30),
    ],
    ids=["all along", "since it was busy", "over one lost scrape", "not over a gap", "by every metric"],
)
def test_a_pod_is_idle_since_the_start_of_an_unbroken_run(all_series, idle_for):
    assert readings(*all_series)[0][POD.key].idle == IdleRun(NOW - idle_for, NOW)


@pytest.mark.parametrize(
    ("all_series", "more"),
    [
        ([], {}),
        ([series(until=NOW - 45)], {}),
        ([series(["NaN"] * 5)], {}),
        ([series([65535] * 5)], {}),
        ([series()], {"pod": replace(POD, requests={GPU: 2})}),
        ([series(), series(instance="a second scrape job")], {"pod": replace(POD, requests={GPU: 2})}),
        ([series(until=NOW - 10)], {"pod": replace(POD, started=rfc3339(NOW - 9))}),
        ([series(pod="work", exported_namespace="team", exported_pod="another")], {}),
        ([series()], {"node": replace(NODE, labels={f"{GPU}.replicas": "4"})}),
        ([series()], {"pod": replace(POD, shares=(GpuShare(1, 0.5),))}),
        ([series(), series(pod="other")], {"others": [replace(POD, name="other")]}),
        ([series()], {"pod": replace(POD, requests={MIG: 1})}),
        (
            [series(metric="gpu_gfx_activity")],
            {
                "pod": replace(POD, requests={AMD: 1}),
                "node": replace(NODE, labels={"amd.com/compute-memory-partition": "cpx_nps4"}),
            },
        ),
    ],
    ids=[
        "missing",
        "stale",
        "not a number",
        "out of range",
        "one of two GPUs",
        "one of two GPUs, twice",
        "an earlier pod of its name",
        "the exporter's own name",
        "time-sliced",
        "a fraction",
        "a GPU of two pods",
        "the whole card of a MIG slice",
        "a partition of AMD's",
    ],
)
def test_a_doubtful_reading_is_no_reading(all_series, more):
    assert readings(*all_series, **more)[0] == {}


def test_a_new_pod_does_not_inherit_the_idle_time_of_its_name():
    earlier = {POD.key: IdleRun(0, NOW - 60)}

    found, _ = readings(series(), pod=replace(POD, started=rfc3339(NOW - 40)))

    assert continued(earlier, found, NOW) == {POD.key: IdleRun(NOW - 30, NOW)}


@pytest.mark.parametrize(("last_seen", "since"), [(NOW - 60, 0), (NOW - 600, NOW - 195)])
def test_a_run_goes_on_only_without_unmeasured_time(last_seen, since):
    assert continued({POD.key: IdleRun(0, last_seen)}, readings(series())[0], NOW)[POD.key].since == since


def test_the_coverage_names_a_pod_that_should_have_readings_and_spares_new_and_shared_ones():
    others = [
        replace(POD, name="lost"),
        replace(POD, name="new", started=rfc3339(NOW - 5)),
        replace(POD, name="half", shares=(GpuShare(1, 0.5),)),
        replace(POD, name="gaudi", requests={"habana.ai/gaudi": 1}),
    ]

    _, coverage = readings(series(), others=others)

    assert (coverage.measured_pods, coverage.shared_pods, coverage.unmeasured_pods) == (1, 1, 1)
    assert coverage.example == "team/lost"
