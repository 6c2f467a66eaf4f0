"""One stored workload as the pages show it: its profile, its state, and what a change would lead to."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Self
from urllib.parse import urlencode

from msgspec.structs import replace

from hwprofiles.console.context import RequestContext
from hwprofiles.console.picker import is_same_device, successor_on_offer
from hwprofiles.engine.inventory.assessment import Assessment, assess
from hwprofiles.engine.launch import model
from hwprofiles.engine.launch.spec import SERVICE_PORT
from hwprofiles.engine.profiles import menu, time_limit
from hwprofiles.engine.profiles.time_limit import StopTime
from hwprofiles.engine.scheduling.prediction import Prediction, Verdict
from hwprofiles.engine.simulation.alternatives import Alternative
from hwprofiles.engine.simulation.move import Move, Size, own_size
from hwprofiles.engine.simulation.simulation import Simulation
from hwprofiles.engine.why.evidence import Evidence, ProjectObjects
from hwprofiles.engine.why.explanation import Explanation, RunState
from hwprofiles.engine.workloads import stopping
from hwprofiles.engine.workloads.amounts import Amounts
from hwprofiles.engine.workloads.catalog import NOTEBOOK, kind_of
from hwprofiles.engine.workloads.device_names import DeviceNames
from hwprofiles.engine.workloads.kinds import Fixed
from hwprofiles.engine.workloads.owner_tree import OwnerTree, owner_trees
from hwprofiles.engine.workloads.paths import MalformedError
from hwprofiles.engine.workloads.templates import Workload
from hwprofiles.kube.errors import NotFoundError
from hwprofiles.model import names
from hwprofiles.model.api import DEPLOYMENT, POD, SECRET
from hwprofiles.model.errors import RefusedError
from hwprofiles.model.objects import dig, text_at
from hwprofiles.model.profile import MODEL_SERVING, Profile
from hwprofiles.model.quantity import Quantity
from hwprofiles.model.text import quoted
from hwprofiles.operations import launch, usage, why, workloads

_SOON = timedelta(minutes=15)


class WorkloadView:
    local_port = 8888

    def __init__(self, ctx: RequestContext, assessment: Assessment) -> None:
        self._ctx = ctx
        self.assessment = assessment
        self.tree = tree = assessment.tree
        self.snapshot = ctx.snapshot_of(tree.namespace)
        self.api = workloads.api_of(ctx.client, tree)
        self.url = f"/projects/{tree.namespace}/workloads/{tree.reference}"
        self.purpose = tree.kind.purpose or text_at(tree.manifest, "metadata", "annotations", names.PURPOSE)
        self.is_stopped = stopping.is_stopped(tree.manifest, tree.kind)
        self.stop_reason = stopping.stop_reason(tree.manifest) if self.is_stopped else ""
        self.endpoint = text_at(tree.manifest, "status", "url")
        # Kubernetes fixes a pod's and a job's resources when it is created.
        self.can_change_profile = tree.kind.fixed is Fixed.NOTHING
        # Any other workload's amounts belong to its manifest.
        self.is_sized_here = launch.is_ours(tree)
        self.has_token = launch.is_our_workbench(tree)
        self.can_be_opened = self.has_token or tree.kind is NOTEBOOK

    @classmethod
    def find(cls, ctx: RequestContext, project: str, kind: str, name: str) -> Self:
        """With its pods."""
        client, snapshot = ctx.client, ctx.snapshot_of(project)
        named = why.kind_named(kind, snapshot.settings)
        api = named if named.plural else client.discover(named.group, named.kind)
        manifest = client.find(api, name, project) if api else None
        if api is None or manifest is None or (known := kind_of(manifest, snapshot)) is None:
            message = f"Project {quoted(project)} has no {named.kind} {quoted(name)}. It may be deleted."
            raise NotFoundError(404, message)
        made, _ = why.read_made_for(client, [api], project, snapshot)
        evidence = Evidence(manifest, ProjectObjects([*made, manifest], project, snapshot))
        owners = (each for each in evidence.members if each["kind"] != POD.kind)
        trees = owner_trees(owners, evidence.pods, snapshot, with_finished=True)
        tree = next((each for each in trees if each.kind == known), OwnerTree(manifest, known))
        return cls(ctx, assess(tree, snapshot))

    @property
    def profiles(self) -> list[str]:
        return [self.title_of(*each) for each in self.assessment.profiles]

    def title_of(self, namespace: str, name: str) -> str:
        profile = self.snapshot.get(Profile, name, namespace)
        return profile.display_name if profile else name

    @cached_property
    def successor(self) -> Profile | None:
        """Of its profile, if that is retired."""
        profiles = filter(None, (self.snapshot.get(Profile, name, where) for where, name in self.assessment.profiles))
        successors = (successor_on_offer(each, self.tree.namespace, self.purpose, self.snapshot) for each in profiles)
        return next(filter(None, successors), None)

    @property
    def size(self) -> dict[str, Quantity]:
        """What one pod of the first working template requests."""
        try:
            templates = Workload(self.tree.manifest, self.tree.kind).templates
        except MalformedError:
            return {}
        return next((Amounts(template).requests() for template in templates if not template.coordinates), {})

    @property
    def replicas(self) -> int | None:
        """How many a model server that is not stopped is to have."""
        spec = self.tree.manifest.get("spec")
        count = dig(spec, "replicas") or dig(spec, "predictor", "minReplicas")
        return count if isinstance(count, int) and self.purpose == MODEL_SERVING and not self.is_stopped else None

    @cached_property
    def _limit(self) -> StopTime | None:
        return usage.stop_time_of(self.tree, self.snapshot)

    @property
    def stop_time(self) -> StopTime | None:
        return None if self._limit and self._limit.why_not else self._limit

    @property
    def stops_soon(self) -> bool:
        return self.stop_time is not None and self.stop_time.at - datetime.now(UTC) < _SOON

    @property
    def time_limit_remarks(self) -> list[str]:
        return time_limit.remarks(self.tree.manifest, self._limit)

    def change_url(self, profile: str = "", size: Mapping[str, Quantity] | None = None) -> str:
        """Opens Change profile with this profile picked, and this size typed."""
        query = {"profile": profile, "size": ",".join(f"{name}={amount}" for name, amount in (size or {}).items())}
        return f"{self.url}/profile?{urlencode({name: text for name, text in query.items() if text})}"

    @property
    def is_locked(self) -> bool:
        """A workbench that the console created lets nobody in without the token in its Secret."""
        return self.has_token and not self._ctx.viewer.can("get", SECRET, self.tree.namespace)

    @property
    def port_forward(self) -> str:
        tree = self.tree
        is_our_server = self.api == DEPLOYMENT and text_at(tree.manifest, "metadata", "labels", model.LABEL)
        if not (self.can_be_opened or is_our_server):
            return ""
        return f"kubectl port-forward -n {tree.namespace} service/{tree.name} {self.local_port}:{SERVICE_PORT}"

    def explain(self) -> Explanation:
        """A workload that has just gone must not take the page with it."""
        tree, where = self.tree, self._simulation
        try:
            found = why.why_in_cluster(
                self._ctx.client, self.api, tree.name, tree.namespace, where.snapshot, where.capacity
            )
        except RefusedError as error:
            return Explanation(RunState.WITHOUT_PODS, f"could not be looked at. {error}")
        if not self.is_sized_here or found.state not in (RunState.PENDING, RunState.QUEUED, RunState.BLOCKED):
            return found
        # The picker takes a count of GPUs along to a profile that has another name for them, as DRA's profiles do.
        own, listed = own_size(tree), {(each.namespace, each.name) for each in found.alternatives}
        device_names, offers = DeviceNames(where.snapshot), []
        for profile in menu.offered_to(tree.namespace, self.purpose, where.snapshot):
            size = Size(*({_name_on(profile, name, device_names): text for name, text in side.items()} for side in own))
            if size == own or (profile.namespace, profile.name) in listed:
                continue
            submitted = Move(tree, profile, size=size).submit(where)
            if submitted.workload and (verdict := submitted.prediction().verdict).would_start:
                amounts = Amounts(submitted.workload.templates[0]).requests()
                offers.append(Alternative(profile.name, profile.namespace, verdict, None, amounts, None))
        return replace(found, alternatives=(*found.alternatives, *offers))

    def predict(self, changed: Workload | None, *, recreated: bool = False) -> Prediction | None:
        """`changed` is as admitted. None for a workload that is stopped, and stays so."""
        with suppress(ValueError):  # Its amounts are unreadable, which its page says.
            if changed and not self.is_stopped:
                return self._simulation.predict(changed, recreated=recreated, with_size=True)
        return None

    @cached_property
    def _simulation(self) -> Simulation:
        project = self._ctx.simulation_of(self.tree.namespace)
        return Simulation.of_change(self.tree, project.capacity, project.snapshot)


def would_stay_down(tree: OwnerTree, prediction: Prediction | None) -> bool:
    """Whether a restart would leave its running pods unschedulable, or may because other pods wait."""
    is_doubtful = prediction and (prediction.may_lose_room or prediction.verdict in (Verdict.BUSY, Verdict.UNFIT))
    return bool(tree.placed_pods and is_doubtful)


def _name_on(profile: Profile, resource: str, device_names: DeviceNames) -> str:
    """A profile with a claim template takes no count."""
    ranges = () if profile.claim_template else profile.ranges
    same = (each.resource for each in ranges if is_same_device(resource, each.resource, device_names))
    return next(filter(None, map(device_names.to_write, same)), resource)
