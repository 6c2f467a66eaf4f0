"""Answers the reviews of new pods that a quota may have to count."""

from contextlib import suppress
from datetime import UTC, datetime

from hwprofiles.admission.checks import in_thread
from hwprofiles.admission.review import ReviewRequest
from hwprofiles.engine.admission.request import Decision
from hwprofiles.engine.quotas import gate
from hwprofiles.engine.quotas.quota import Quotas
from hwprofiles.kube.client import Client
from hwprofiles.model.errors import RefusedError
from hwprofiles.model.node import Node
from hwprofiles.model.objects import Json, text_at
from hwprofiles.model.profile_quota import QuotaNote
from hwprofiles.model.settings import Settings
from hwprofiles.operations.live import LiveCluster
from hwprofiles.operations.models import QUOTA_MODELS


class QuotaGate:
    def __init__(self, live: LiveCluster, client: Client) -> None:
        self._live = live
        self._client = client
        self._quotas = Quotas(live.snapshot)
        live.follow_all((Settings, Node, *QUOTA_MODELS), self._forget)

    async def mutate(self, review: ReviewRequest) -> Decision:
        pod = review.object or {}
        if text_at(pod, "spec", "nodeName") or not self._must_wait(review):
            return Decision(pod)
        return await in_thread(pod, lambda: Decision(gate.gated(pod, self._note_for(pod, review.namespace))))

    async def validate(self, review: ReviewRequest) -> Decision:
        pod = review.object or {}
        return Decision(pod, tuple(gate.cannot_wait(pod)) if self._must_wait(review) else ())

    def _must_wait(self, review: ReviewRequest) -> bool:
        try:
            return gate.must_wait(review.object or {}, review.namespace, self._quotas)
        except ValueError:
            return False  # The API server refuses it, and says which field is wrong.

    def _note_for(self, pod: Json, project: str) -> QuotaNote:
        now, owner = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"), None
        if reference := gate.workload_of(pod):
            with suppress(RefusedError):  # An owner that is gone, or that we may not read, leaves the pod by itself.
                owner = self._client.get(self._client.api_of(reference), text_at(reference, "name"), project)
        return gate.note_for(pod, owner, now, self._live.snapshot)

    def _forget(self) -> None:
        self._quotas = Quotas(self._live.snapshot)
