"""Keeps the `webhooks` of our two configurations, and says in Settings' status when they are in force.

The chart owns the objects and we own that one field. So removing the chart removes the webhooks, and we have no right
to create them again.
"""

import base64
import logging
import re
import textwrap
from collections.abc import Iterable
from contextlib import suppress

from prometheus_client import Gauge

from hwprofiles.controller.loop import Loop
from hwprofiles.engine.admission.reserved_taints import QUEUE_MODELS
from hwprofiles.engine.profiles.settings import problems_of
from hwprofiles.engine.quotas.line import is_restricted
from hwprofiles.engine.quotas.quota import Quota
from hwprofiles.engine.webhooks.configuration import Endpoint, Webhooks, candidates, read_of_profile
from hwprofiles.engine.webhooks.quota_conditions import QuotaRoute, quota_routes, route_of
from hwprofiles.engine.workloads.catalog import kinds_for
from hwprofiles.kube.client import timestamp
from hwprofiles.kube.errors import ApiError, NotFoundError
from hwprofiles.model.api import SETTINGS
from hwprofiles.model.cluster import AnyFabric, Namespace, RuntimeClass
from hwprofiles.model.dra import DeviceClass, ResourceClaimTemplate
from hwprofiles.model.installation import MutatingConfiguration, ValidatingConfiguration, WebhookConfiguration
from hwprofiles.model.names import WEBHOOK_CONFIGURATION
from hwprofiles.model.objects import Json, condition, dig, list_at, set_conditions
from hwprofiles.model.profile import Profile
from hwprofiles.model.profile_quota import ProfileQuota
from hwprofiles.model.settings import SETTINGS_NAME, Settings
from hwprofiles.model.snapshot import Snapshot, Table
from hwprofiles.model.text import listed
from hwprofiles.operations.certificates import AUTHORITIES, TlsSecret
from hwprofiles.operations.live import InstalledCrd, LiveCluster
from hwprofiles.operations.models import WEBHOOK_MODELS

log = logging.getLogger(__name__)

_DISCOVERY_LAG_SECONDS = 1.0
_RETRY_SECONDS = 2.0
_LONGEST_CAUSE = 500
_QUOTED_CONDITION = re.compile(r'Invalid value: "(?:[^"\\]|\\.)*": |\n \| .*')

_OUTDATED = Gauge("hwprofiles_webhooks_outdated", "1 while the webhooks cannot be written, and so lag behind Settings.")
_BROADENED = Gauge("hwprofiles_webhooks_broadened", "1 while the webhooks send more requests than they need to.")


CONFIGURATIONS = (MutatingConfiguration, ValidatingConfiguration)


def published_authorities(snapshot: Snapshot) -> list[bytes]:
    """The bundles that the API server has for our webhooks."""
    stored = (snapshot.get(model, WEBHOOK_CONFIGURATION) for model in CONFIGURATIONS)
    return [base64.b64decode(each.webhooks[0].ca_bundle) for each in stored if each and each.webhooks]


class WebhookConfigurations(Loop):
    needed = (
        Settings,
        InstalledCrd,
        Profile,
        ProfileQuota,
        Namespace,
        AnyFabric,
        RuntimeClass,
        DeviceClass,
        TlsSecret,
        *CONFIGURATIONS,
    )
    optional = (*QUEUE_MODELS, ResourceClaimTemplate)

    def __init__(self, live: LiveCluster, namespace: str, secret: str, service: str, port: int) -> None:
        super().__init__()
        self._live = live
        self._secret = secret
        self._service = (namespace, service, port)
        self._written: dict[type[WebhookConfiguration], tuple[list[Json], list[Json]]] = {}
        self._quota_routes: dict[QuotaRoute, set[str] | None] = {}
        live.follow_all((Settings, InstalledCrd, ResourceClaimTemplate, *WEBHOOK_MODELS), self.wake)
        live.follow(ProfileQuota).on_change(self._follow_quota)
        live.follow(Namespace).on_change(self._follow_namespace)
        live.follow(Profile).on_change(self._follow_profile)
        live.follow(TlsSecret, namespace, secret).on_change(self.wake)
        live.follow(MutatingConfiguration, name=WEBHOOK_CONFIGURATION).on_change(self.wake)
        live.follow(ValidatingConfiguration, name=WEBHOOK_CONFIGURATION).on_change(self.wake)

    def reconcile(self) -> float | None:
        live = self._live.snapshot
        secret = live.get(TlsSecret, self._secret, self._service[0])
        if secret is None or not secret.data.get(AUTHORITIES):
            return None
        # One reading of Settings, so that the status cannot claim a generation that the webhooks don't have.
        snapshot = live.with_objects(live.settings).with_tables({ProfileQuota: Table(live.all(ProfileQuota))})
        routes = quota_routes(snapshot)
        served = self._served_kinds(snapshot)
        endpoint = Endpoint(*self._service, base64.b64encode(secret.data[AUTHORITIES]).decode())
        # In this order, because validation alone would refuse a new kind's workloads for not being injected.
        written, refusal = self._write(MutatingConfiguration, candidates(snapshot, served, endpoint))
        if written:
            validating, cause = self._write(ValidatingConfiguration, candidates(snapshot, served, endpoint))
            written, refusal = (written, refusal) if validating and refusal else (validating, cause)
        if written is None:
            self._keep_authorities(endpoint.ca_bundle)
        unserved = [key for key in kinds_for(snapshot.settings) if key not in served]
        missing = [model.api.kind for model in CONFIGURATIONS if not live.get(model, WEBHOOK_CONFIGURATION)]
        self._quota_routes = routes if written and not missing else self._quota_routes
        _OUTDATED.set(written is None or bool(missing))
        _BROADENED.set(bool(written and written.broadened))
        ready = _ready_condition(snapshot.settings, unserved, missing, "" if written else refusal)
        self._report(snapshot.settings, [ready, *([_narrow_condition(written, refusal)] if written else [])])
        if written is None:
            return _RETRY_SECONDS
        groups = {crd.name.partition(".")[2] for crd in live.all(InstalledCrd)}
        awaited = {(kind.group, kind.kind) for kind in snapshot.settings.workload_kinds if kind.group in groups}
        return _DISCOVERY_LAG_SECONDS if awaited.intersection(unserved) else None

    def sends_pods_of(self, quota: Quota) -> bool:
        """Whether the webhooks that are in force send us the pods that this quota must count."""
        projects = self._quota_routes.get(route_of(quota, self._live.snapshot), set())
        return projects is None or quota.project in projects

    def _follow_quota(self, old: ProfileQuota | None, new: ProfileQuota | None) -> None:
        if not (old and new and old.generation == new.generation):
            self.wake()

    def _follow_namespace(self, _old: Namespace | None, _new: Namespace | None) -> None:
        if any(profile.project_selector for profile in self._live.snapshot.select(Profile, is_restricted)):
            self.wake()

    def _follow_profile(self, old: Profile | None, new: Profile | None) -> None:
        if read_of_profile(old, self._live.snapshot) != read_of_profile(new, self._live.snapshot):
            self.wake()

    def _served_kinds(self, snapshot: Snapshot) -> dict[tuple[str, str], str]:
        served = {}
        for key, kind in kinds_for(snapshot.settings).items():
            if not kind.api.plural:
                if (api := self._live.client.discover(*key)) and api.namespaced:
                    served[key] = api.plural
            elif kind.is_built_in or snapshot.get(InstalledCrd, kind.api.resource):
                served[key] = kind.api.plural
        return served

    def _write(
        self, model: type[WebhookConfiguration], narrowest_first: Iterable[Webhooks]
    ) -> tuple[Webhooks | None, str]:
        """Returns those that are in force, and why the API server refused the first."""
        refusal = ""
        for webhooks in narrowest_first:
            try:
                self._keep(model, webhooks.mutating if model is MutatingConfiguration else webhooks.validating)
                return webhooks, refusal
            except ApiError as error:
                cause = textwrap.shorten(_QUOTED_CONDITION.sub("", str(error)), _LONGEST_CAUSE)
                log.warning("webhooks not written", extra={"kind": model.api.kind, "error": cause})
                refusal = refusal or cause
        return None, refusal

    def _keep_authorities(self, bundle: str) -> None:
        """A new certificate authority must reach the API server even when new conditions cannot."""
        for model in CONFIGURATIONS:
            stored = self._live.snapshot.get(model, WEBHOOK_CONFIGURATION)
            hooks = stored.written if stored else []
            with suppress(ApiError):
                self._keep(
                    model, [hook | {"clientConfig": hook["clientConfig"] | {"caBundle": bundle}} for hook in hooks]
                )

    def _keep(self, model: type[WebhookConfiguration], wanted: list[Json]) -> None:
        stored = self._live.snapshot.get(model, WEBHOOK_CONFIGURATION)
        # Some clusters add their own namespace exclusions to every webhook; writing again would never end.
        if stored is None or wanted == stored.written or (wanted, stored.written) == self._written.get(model):
            return
        result = self._live.client.patch(model.api, WEBHOOK_CONFIGURATION, "", {"webhooks": wanted})
        self._written[model] = (wanted, list_at(result, "webhooks"))
        log.info("webhooks written", extra={"kind": model.api.kind, "count": len(wanted)})

    def _report(self, settings: Settings, wanted: list[Json]) -> None:
        stored = self._live.client.find(SETTINGS, SETTINGS_NAME) if settings.generation else None
        if stored is None or dig(stored, "metadata", "generation") != settings.generation:
            return
        before = list_at(stored, "status", "conditions")
        if (conditions := set_conditions(before, wanted, settings.generation, timestamp())) != before:
            status = {"observedGeneration": settings.generation, "conditions": conditions}
            patch = {"metadata": {"resourceVersion": stored["metadata"]["resourceVersion"]}, "status": status}
            with suppress(NotFoundError):
                self._live.client.patch(SETTINGS, SETTINGS_NAME, "", patch, subresource="status")


def _ready_condition(settings: Settings, unserved: list[tuple[str, str]], missing: list[str], refusal: str) -> Json:
    status, reason, message = True, "InForce", "The webhooks follow these settings."
    if waiting := [kind.kind for kind in settings.workload_kinds if (kind.group, kind.kind) in unserved]:
        message += f" The cluster does not serve {listed(waiting)} yet."
    if problems := problems_of(settings):
        status, reason, message = False, "Invalid", " ".join(problem.message for problem in problems)
    if refusal:
        status, reason = False, "WebhooksOutdated"
        message = f"The webhooks cannot be written, so they follow earlier settings. The API server says: {refusal}"
    if missing:
        message = f"Nothing is enforced without the {listed(missing)} {WEBHOOK_CONFIGURATION}. Apply the chart again."
        status, reason = False, "WebhooksMissing"
    return condition("Ready", status, reason, message)


def _narrow_condition(webhooks: Webhooks, refusal: str) -> Json:
    if not webhooks.broadened:
        return condition("NarrowConditions", True, "Narrow", "Only requests that need hwprofiles are sent to it.")
    cause = (
        f"The API server refused narrower ones: {refusal}"
        if refusal
        else f"There are too many {listed(sorted(webhooks.broadened))} to list."
    )
    message = f"The guards hold, but some requests that need no profile wait for hwprofiles too. {cause}"
    return condition("NarrowConditions", False, "Broadened", message)
