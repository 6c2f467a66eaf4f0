"""Which profile a job gets, and how many of its accelerators."""

from typing import NamedTuple

from msgspec import Struct

from hwprofiles.engine.admission.suitable import is_suitable, pick_one
from hwprofiles.engine.hardware.capacity import Capacity
from hwprofiles.engine.hardware.gpu_memory import gpu_memory, holding
from hwprofiles.engine.launch import job
from hwprofiles.engine.launch.accelerator_count import countable, default_count
from hwprofiles.engine.launch.job import JOB, JobHardware, JobOptions
from hwprofiles.engine.profiles import menu
from hwprofiles.engine.profiles.menu import default_of, find_profile, offered_to
from hwprofiles.engine.quotas.quota import Quotas
from hwprofiles.engine.scheduling.prediction import Prediction, Verdict, size_in_words
from hwprofiles.engine.simulation.simulation import Simulation
from hwprofiles.engine.workloads.catalog import kinds_for
from hwprofiles.engine.workloads.templates import Workload
from hwprofiles.model import names
from hwprofiles.model.errors import RefusedError
from hwprofiles.model.finding import Fix
from hwprofiles.model.objects import Json
from hwprofiles.model.profile import Profile
from hwprofiles.model.quantity import Quantity
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.text import counted, quoted

# The best first.
_REASONS = {
    Verdict.READY: "the first suitable one with room",
    Verdict.SCALABLE: "the first suitable one for which nodes can be started",
    Verdict.UNKNOWN: "the first suitable one that may hold it, which could not be checked",
    Verdict.BUSY: "the first suitable one that may hold it later; none has room now",
    Verdict.UNFIT: "the first suitable one",
}


class HardwareOptions(Struct, frozen=True, kw_only=True):
    profile: str = ""
    """`name` or `namespace/name`."""
    gpus: int | None = None
    gpu_memory: Quantity | None = None
    """Both are for each pod."""


class ChosenHardware(NamedTuple):
    hardware: JobHardware
    reason: str = ""
    """Why this profile. Empty if the user named it."""


class JobPlanner:
    def __init__(self, options: JobOptions, wanted: HardwareOptions, snapshot: Snapshot, creator: str = "") -> None:
        self._options = options
        self._wanted = wanted
        self._project = options.project
        self._snapshot = snapshot
        self._simulation = Simulation(options.project, Capacity.of(snapshot), snapshot, user=creator)

    def choose(self) -> ChosenHardware:
        if self._wanted.profile:
            return ChosenHardware(self._named())
        default = find_profile(default_of(self._project, self._snapshot), "", self._project, self._snapshot)
        if default and not self._wanted.gpu_memory and (hardware := self._if_suitable(default, is_default=True)):
            return ChosenHardware(hardware, "the project's default")

        first: dict[Verdict, JobHardware] = {}
        for hardware in self._suitable():
            manifest = job.one_task_of(job.workload(self._options, hardware))
            verdict = self._simulation.submit(manifest).prediction().verdict
            first.setdefault(verdict, hardware)
            if Verdict.READY in first:
                break
        for verdict, reason in _REASONS.items():
            if verdict in first:
                return ChosenHardware(first[verdict], reason)
        raise RefusedError(self._why_none(), Fix("See the menu.", f"hwp list -n {self._project}"))

    def predict(self, admitted: Json) -> Prediction:
        return self._simulation.predict(self._as_workload(job.one_task_of(admitted)))

    def _named(self) -> JobHardware:
        """Whether the project may use it, and in this size, is for admission to say."""
        profile = menu.named(self._wanted.profile, self._project, self._snapshot)
        if hardware := self._on(profile):
            return hardware
        others = pick_one([each.profile for each in self._suitable()], self._snapshot.settings)
        raise RefusedError(
            f"Profile {quoted(profile.name)} cannot give a pod {self._in_words}: {self._why_not(profile)}. {others}"
        )

    def _suitable(self) -> list[JobHardware]:
        profiles = offered_to(self._project, None, self._snapshot)
        if memory := self._wanted.gpu_memory:
            profiles = [profile for profile, _, _ in holding(profiles, memory, self._snapshot, self._project)]
        found = list(filter(None, map(self._if_suitable, profiles)))
        # A GPU profile may allow none, but work without GPUs belongs on its nodes only if there is nowhere else.
        return [each for each in found if not self._leaves_gpus_idle(each)] or found

    def _leaves_gpus_idle(self, hardware: JobHardware) -> bool:
        return hardware.accelerators == 0 and bool(countable(hardware.profile, self._project, self._snapshot))

    def _if_suitable(self, profile: Profile, *, is_default: bool = False) -> JobHardware | None:
        """Profiles name their accelerators differently, so each is asked about the manifest that it would get."""
        hardware = self._on(profile)
        if hardware is None:
            return None
        # A manifest that leaves the accelerators to its profile does not show that it is GPU work.
        is_open = is_default or bool(self._wanted.gpus or self._wanted.gpu_memory)
        workload = self._as_workload(job.workload(self._options, hardware))
        suits = is_suitable(profile, workload, self._project, self._snapshot, any_hardware=is_open)
        return hardware if suits and (is_open or hardware.accelerators == 0) else None

    def _on(self, profile: Profile) -> JobHardware | None:
        """None if a manifest cannot ask this profile for what is wanted."""
        count, given = self._wanted.gpus, default_count(profile, self._project, self._snapshot)
        if self._wanted.gpu_memory:
            memory = gpu_memory(profile, self._snapshot, self._project)
            fewest = memory and memory.count_for(self._wanted.gpu_memory)
            if not fewest or (count is not None and count < fewest):
                return None
            count = count or fewest
        found = countable(profile, self._project, self._snapshot)
        if count is not None and found:
            return JobHardware(profile, count, found.resource)
        return JobHardware(profile, given) if count in (None, given) else None

    def _as_workload(self, manifest: Json) -> Workload:
        return Workload(manifest, kinds_for(self._snapshot.settings)[JOB.group, JOB.kind])

    def _why_not(self, profile: Profile) -> str:
        given = default_count(profile, self._project, self._snapshot)
        if not countable(profile, self._project, self._snapshot) and given == 0:
            return "it has no accelerator"
        if not self._wanted.gpu_memory:
            return f"its devices come through a claim, which asks for {given or 'a number that cannot be read'}"
        if memory := gpu_memory(profile, self._snapshot, self._project):
            return f"its GPUs have {memory.each} each" + (f", and a pod can have {memory.most}" if memory.most else "")
        return f"neither its nodes nor its annotation {names.ACCELERATOR_MEMORY} tell their memory"

    def _why_none(self) -> str:
        is_gpu_work = self._wanted.gpus or self._wanted.gpu_memory
        advice = self._fewer() if is_gpu_work else "Ask for GPUs, or name a profile."
        wanted = self._in_words
        if self._options.amounts:
            wanted += f", with {size_in_words(self._options.amounts)}"
            advice = "Ask for another size."
        return f"No profile of project {quoted(self._project)} is known to give a job's pod {wanted}. {advice}"

    def _fewer(self) -> str:
        """More nodes help only where the quota allows as many GPUs in all."""
        wanted, quotas = self._wanted.gpus, Quotas(self._snapshot)
        if not wanted or self._wanted.gpu_memory:
            return "Ask for less, on more nodes."
        in_pod, in_all = 0, 0
        for profile in offered_to(self._project, None, self._snapshot):
            if found := countable(profile, self._project, self._snapshot):
                limits = (quota.most(queued=quota.is_lent) for quota in quotas.for_profile(profile, self._project))
                held = min((limit for limit in limits if limit is not None), default=wanted)
                maximum = found.allowed.maximum
                in_pod = max(in_pod, min(held, wanted if maximum is None else maximum.units))
                in_all = max(in_all, held)
        contact = self._snapshot.settings.whom_to_ask
        if not 0 < in_pod < wanted:
            return f"Name a profile to see why not, or ask {contact}."
        if in_all < wanted:
            return f"The quotas let you hold at most {in_all}. Ask for at most {in_pod}, or ask {contact} for more."
        return f"A pod can have at most {in_pod}. Ask for fewer, on more nodes."

    @property
    def _in_words(self) -> str:
        gpus, memory = self._wanted.gpus, self._wanted.gpu_memory
        if memory:
            return f"{memory} of GPU memory" + ("" if gpus is None else f" in {counted(gpus, 'GPU')}")
        return counted(gpus, "GPU") if gpus else "CPUs alone"
