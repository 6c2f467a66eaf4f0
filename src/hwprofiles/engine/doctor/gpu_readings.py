"""Whether the GPUs' utilisation reaches the pods that hold them."""

from collections.abc import Iterator

from hwprofiles.engine.doctor.facts import Facts, NotCheckedError, Outcome, outcome, warning
from hwprofiles.engine.profiles.time_limit import limit_of
from hwprofiles.model.finding import Finding
from hwprofiles.model.gpu_readings import STATUS_ANNOTATION, Coverage
from hwprofiles.model.profile import Profile
from hwprofiles.model.text import counted, some_of


def gpu_readings(facts: Facts) -> Outcome:
    live = facts.require_cluster("The controller reads the GPUs' utilisation, so this needs a cluster.")
    if live.lease is None:
        raise NotCheckedError("You may not read the controller's Lease, which tells of its last reading.")
    coverage = Coverage.parse(live.lease.annotations.get(STATUS_ANNOTATION, ""))
    problems = (*_of_coverage(coverage), *_of_idle_limits(facts.snapshot.all(Profile), coverage))
    if coverage is None:
        return outcome(
            problems, "Utilisation is not measured. The chart's value controller.prometheus.url turns it on."
        )
    shared = f" The GPUs of {counted(coverage.shared_pods, 'pod')} are shared, and so not measured."
    measured = f"Prometheus has readings for {counted(coverage.measured_pods, 'pod')}."
    return outcome(problems, measured + (shared if coverage.shared_pods else ""))


def _of_coverage(coverage: Coverage | None) -> Iterator[Finding]:
    if coverage is None:
        return
    if coverage.error:
        yield warning(f"Prometheus cannot be read: {coverage.error}", "Correct the chart's controller.prometheus.")
    elif not coverage.series:
        yield warning(
            "Prometheus has no recent samples of the GPUs' utilisation.",
            "Have it scrape NVIDIA's dcgm-exporter or AMD's device-metrics-exporter, at least once a minute.",
        )
    elif coverage.unmeasured_pods:
        yield warning(
            f"Prometheus has {coverage.series} series of GPUs, but no recent ones for all the GPUs of "
            f"{counted(coverage.unmeasured_pods, 'pod')}, such as {coverage.example}.",
            "See that the exporter on its node runs and names pods: dcgm-exporter needs DCGM_EXPORTER_KUBERNETES=true, "
            "and for MIG the metric DCGM_FI_PROF_GR_ENGINE_ACTIVE. Relabelling must keep the pod and its namespace.",
        )


def _of_idle_limits(profiles: list[Profile], coverage: Coverage | None) -> Iterator[Finding]:
    limited = [profile for profile in profiles if profile.stop_idle_workbenches_after]
    if limited and coverage is None:
        yield warning(
            f"The limit for idle workbenches in {some_of(each.key for each in limited)} has no effect, since "
            "utilisation is not measured.",
            "Set the chart's value controller.prometheus.url.",
        )
    if not_in_force := [profile.key for profile in limited if limit_of(profile, idle=True) is None]:
        yield warning(
            f"The limit for idle workbenches in {some_of(not_in_force)} has no effect, since no controller stops "
            "workbenches.",
            "Set the chart's value controller.stopWorkbenches to true. If it is, see that the controller runs.",
        )
