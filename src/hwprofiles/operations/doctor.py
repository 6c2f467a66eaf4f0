"""Gathers what `doctor`'s checks need from a cluster. It only reads, and asks for dry runs."""

import base64
from datetime import UTC, datetime

from cryptography import x509

from hwprofiles.engine.doctor.agents import possible_agents
from hwprofiles.engine.doctor.facts import Answer, Certificate, Facts, Lease, Live, Probe
from hwprofiles.engine.doctor.installation import OWN_KINDS
from hwprofiles.engine.profiles.exemption import is_exempt
from hwprofiles.engine.workloads.catalog import kinds_for
from hwprofiles.kube.client import Client, polls
from hwprofiles.kube.errors import ApiError, ForbiddenError, UnreachableError
from hwprofiles.model import names
from hwprofiles.model.api import HARDWARE_PROFILE, LEASE, POD, SECRET, ApiKind
from hwprofiles.model.images import RuntimeImage
from hwprofiles.model.installation import MutatingConfiguration, PodManifest
from hwprofiles.model.objects import Json, strings_at, text_at
from hwprofiles.model.profile import Profile
from hwprofiles.model.profile_manifest import ProfileManifest
from hwprofiles.model.settings import Settings
from hwprofiles.model.snapshot import Availability, Snapshot
from hwprofiles.model.text import quoted
from hwprofiles.operations.certificates import CERTIFICATE, is_signed_by
from hwprofiles.operations.snapshot import from_cluster, read_table
from hwprofiles.operations.workloads import served_as

_OBSERVED_WITHIN_SECONDS = 5
_PROBE_NAME = "hwp-doctor-probe"


def facts_of(client: Client, snapshot: Snapshot, project: str) -> Facts:
    """`snapshot` was read across the cluster. Dry runs go to `project`, whose menu is used if the rest is forbidden."""
    ours = snapshot.get(MutatingConfiguration, names.WEBHOOK_CONFIGURATION)
    webhook = next(iter(ours.webhooks), None) if ours else None
    is_member = snapshot.availability(Profile) is Availability.FORBIDDEN
    if is_member:
        snapshot = snapshot.with_tables(
            from_cluster(client, (Profile, ProfileManifest, RuntimeImage), [project]).collections
        )
    snapshot = Snapshot(snapshot.collections, (webhook and webhook.namespace) or names.SYSTEM_NAMESPACE)

    if ours and not snapshot.settings.is_observed:
        snapshot = _once_observed(client, snapshot)
    authorities = _certificates(webhook.ca_bundle if webhook else "")
    live = Live(
        now=datetime.now(UTC),
        settings_lag=ours is not None and not snapshot.settings.is_observed,
        served=_served(client, snapshot),
        probe=_probe(client, project, snapshot),
        authorities=tuple(_described(authority, None) for authority in authorities),
        serving=_serving(client, snapshot.system_namespace, authorities),
        # A caller who cannot see the webhooks cannot know our namespace either.
        lease=_lease(client, snapshot.system_namespace) if snapshot.knows(MutatingConfiguration) else None,
    )
    return Facts(_with_agents(client, snapshot).for_one_request(), live, project if is_member else None)


def _with_agents(client: Client, snapshot: Snapshot) -> Snapshot:
    """Whole pods take long to read, so they are listed only in the namespaces that may have an operator's."""
    namespaces = sorted({pod.namespace for pod in possible_agents(Facts(snapshot))})
    return snapshot.with_tables({PodManifest: read_table(client, PodManifest, namespaces)}) if namespaces else snapshot


def _once_observed(client: Client, snapshot: Snapshot) -> Snapshot:
    """`doctor` is often run right after Settings are applied, and the controller needs a moment."""
    for _ in polls(_OBSERVED_WITHIN_SECONDS):
        snapshot = snapshot.with_tables({Settings: read_table(client, Settings)})
        if snapshot.settings.is_observed:
            break
    return snapshot


def _served(client: Client, snapshot: Snapshot) -> dict[tuple[str, str], ApiKind]:
    own = (client.discover(api.group, api.kind) for api in OWN_KINDS)
    workloads = (served_as(client, kind) for kind in kinds_for(snapshot.settings).values())
    return {(api.group, api.kind): api for api in (*own, *workloads) if api}


def _probe(client: Client, project: str, snapshot: Snapshot) -> Probe:
    """Tries to create a pod, and then a profile: a platform admin may write profiles but no pods."""
    metadata = {"generateName": f"{_PROBE_NAME}-", "namespace": project}
    pod = {
        "metadata": {**metadata, "annotations": {names.PROFILE_NAME: f"{_PROBE_NAME}-names-no-profile"}},
        "spec": {"containers": [{"name": "probe", "image": "probe"}]},
    }
    impossible = {"identifier": "cpu", "displayName": "CPU", "minCount": 2, "defaultCount": 1}
    profile = HARDWARE_PROFILE.manifest("", metadata=metadata, spec={"identifiers": [impossible]})
    trials: list[tuple[ApiKind, Json, str]] = [(HARDWARE_PROFILE, profile, "a profile that cannot work")]
    if not is_exempt(project, snapshot):
        trials.insert(0, (POD, pod, "a pod that names a missing profile"))

    for api, body, what in trials:
        try:
            client.reporting_warnings(lambda _: None).create(api, body, dry_run=True)
        except (ApiError, UnreachableError) as error:
            if 'hwprofiles.dev" denied the request' in str(error):
                return Probe(Answer.REFUSED, what)
            if "failed calling webhook" in str(error) and 'hwprofiles.dev":' in str(error):
                return Probe(Answer.CALL_FAILED, str(error).partition('hwprofiles.dev": ')[2])
        else:
            return Probe(Answer.ADMITTED, what)
    why = f"No dry run of a pod or profile is possible for you in {quoted(project)}. Name one of your projects with -n."
    return Probe(Answer.NOT_TRIED, why)


def _serving(client: Client, namespace: str, authorities: list[x509.Certificate]) -> tuple[Certificate, ...] | None:
    try:
        encoded = text_at(client.find(SECRET, names.TLS_SECRET, namespace), "data", CERTIFICATE)
    except ForbiddenError:
        return None
    return tuple(_described(certificate, authorities) for certificate in _certificates(encoded))


def _lease(client: Client, namespace: str) -> Lease | None:
    try:
        stored = client.find(LEASE, names.LEASE_NAME, namespace)
    except ForbiddenError:
        return None
    renewed = text_at(stored, "spec", "renewTime")
    holder, annotations = text_at(stored, "spec", "holderIdentity"), strings_at(stored, "metadata", "annotations")
    return Lease(holder, datetime.fromisoformat(renewed) if renewed else None, annotations)


def _certificates(encoded: str) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(base64.b64decode(encoded))
    except ValueError:
        return []


def _described(certificate: x509.Certificate, authorities: list[x509.Certificate] | None) -> Certificate:
    is_trusted = authorities is None or any(is_signed_by(certificate, authority) for authority in authorities)
    return Certificate(certificate.not_valid_before_utc, certificate.not_valid_after_utc, is_trusted)
