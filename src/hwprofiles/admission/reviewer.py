"""Answers a review from the cache, and asks the API server before it says no."""

from collections.abc import Callable, Mapping
from contextlib import suppress

from msgspec.structs import replace

from hwprofiles.admission.checks import Check, in_thread
from hwprofiles.admission.review import GroupVersionKind, ReviewRequest
from hwprofiles.engine.admission.admit import admit
from hwprofiles.engine.admission.children import brings_claims, needs_owner
from hwprofiles.engine.admission.codes import STALE_CACHE_SUSPECTS, Code
from hwprofiles.engine.admission.open_data_hub import begin_or_end_switch, with_switch_noted
from hwprofiles.engine.admission.request import Decision, Request
from hwprofiles.engine.admission.trust import Trust, checked_owner, trust_in
from hwprofiles.engine.admission.verify import may_lose_fields, unchecked_queue, verify, without_pruned_fields
from hwprofiles.engine.simulation.capacity_warnings import capacity_warnings
from hwprofiles.engine.workloads.catalog import kind_of, kinds_for
from hwprofiles.engine.workloads.kinds import Kind
from hwprofiles.kube.client import Client
from hwprofiles.model.api import CRD
from hwprofiles.model.errors import RefusedError
from hwprofiles.model.finding import Finding
from hwprofiles.model.objects import dig, text_at
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.text import quoted
from hwprofiles.operations.live import LiveCluster
from hwprofiles.operations.live_capacity import LiveNodes
from hwprofiles.operations.models import ADMISSION_MODELS

Engine = Callable[[Request, Snapshot], Decision]
Test = Callable[[Request, Snapshot], object]


class Reviewer:
    def __init__(self, live: LiveCluster, client: Client, checks: Mapping[tuple[str, str], Check]) -> None:
        """`client` is for rereading, and gives up well before the API server gives up on us."""
        self._live = live
        self._client = client
        live.follow_all(ADMISSION_MODELS)
        self._hardware = LiveNodes(live)
        self._checks = checks

    def knows(self, kind: GroupVersionKind) -> bool:
        key = kind.group, kind.kind
        return key in self._checks or key in kinds_for(self._live.snapshot.settings)

    async def mutate(self, review: ReviewRequest) -> Decision:
        decision = await self._decide(review, admit, _lacks_owner, self._admit_afresh)
        if review.old_object:
            decision = with_switch_noted(decision, review.old_object, review.namespace, self._live.snapshot)
        if decision.allowed and decision.injected:
            snapshot, hardware = self._live.snapshot.for_one_request(), self._hardware.current()
            warnings = tuple(capacity_warnings(decision.injected, review.namespace, snapshot, hardware))
            return replace(decision, findings=decision.findings + warnings)
        return decision

    async def switch(self, review: ReviewRequest) -> Decision:
        return begin_or_end_switch(review.for_engine(), self._live.snapshot)

    async def validate(self, review: ReviewRequest) -> Decision:
        if check := self._checks.get((review.kind.group, review.kind.kind)):
            subject = review.object or review.old_object or {}
            return await in_thread(subject, lambda: Decision(subject, tuple(check(review))))
        decision = await self._decide(review, verify, may_lose_fields, self._verify_afresh)
        return replace(decision, manifest=review.object or {})

    async def _decide(self, review: ReviewRequest, engine: Engine, needs_reading: Test, afresh: Engine) -> Decision:
        if review.object is None or review.operation not in ("CREATE", "UPDATE"):
            return Decision(review.object or {})
        request, snapshot = review.for_engine(), self._live.snapshot.for_one_request()
        if not needs_reading(request, snapshot):
            decision = _known_kinds_only(engine, request, snapshot)
            if decision.allowed and not any(finding.code in STALE_CACHE_SUSPECTS for finding in decision.findings):
                return decision
        # A profile and its workload can come in one `kubectl apply`, quicker than a watch reports the first.
        return await in_thread(request.manifest, lambda: afresh(request, self._live.rereading(self._client)))

    def _admit_afresh(self, request: Request, snapshot: Snapshot) -> Decision:
        return _known_kinds_only(admit, self._with_owner(request, snapshot), snapshot)

    def _verify_afresh(self, request: Request, snapshot: Snapshot) -> Decision:
        request = self._with_owner(request, snapshot)
        if workload := may_lose_fields(request, snapshot):
            crd = self._client.get(CRD, self._client.api_of(request.manifest).resource)
            request = replace(request, manifest=without_pruned_fields(workload, crd))
        return _known_kinds_only(verify, request, snapshot)

    def _with_owner(self, request: Request, snapshot: Snapshot) -> Request:
        reference = checked_owner(request.manifest, snapshot.settings)
        if reference and (needs_owner(request, snapshot) or _kind_of_child(request, snapshot)):
            # An owner that is gone, or that we may not read, grants nothing.
            with suppress(RefusedError):
                owner = self._client.get(self._client.api_of(reference), text_at(reference, "name"), request.namespace)
                if text_at(owner, "metadata", "uid") == text_at(reference, "uid"):
                    return replace(request, owner=owner)
        return request


def _kind_of_child(request: Request, snapshot: Snapshot) -> Kind | None:
    """None unless a trusted operator is making or changing it."""
    kind = kind_of(request.manifest, snapshot)
    return kind if kind and trust_in(request, kind, snapshot) is Trust.OPERATORS_CHILD else None


def _lacks_owner(request: Request, snapshot: Snapshot) -> bool:
    if not dig(request.manifest, "metadata", "ownerReferences"):
        return False
    kind = _kind_of_child(request, snapshot)
    return needs_owner(request, snapshot) or (kind is not None and brings_claims(request, kind))


def _known_kinds_only(engine: Engine, request: Request, snapshot: Snapshot) -> Decision:
    if kind_of(request.manifest, snapshot) is None:
        message = (
            f"the kind {quoted(text_at(request.manifest, 'kind'))} is no workload that hwprofiles knows, yet it was "
            "sent here. Add it to Settings.spec.workloadKinds; if it was just removed there, try again."
        )
    elif not request.namespace:
        message = "the request names no namespace, so no profile can be looked up. Give the workload one."
    else:
        decision = engine(request, snapshot)
        unchecked = unchecked_queue(request, decision, snapshot)
        return replace(decision, findings=(*decision.findings, unchecked)) if unchecked else decision
    return Decision(request.manifest, (Finding(Code.MALFORMED, message),))
