"""Reads the stored usage, and tells or extends a workbench's time."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from msgspec.structs import replace

from hwprofiles.engine.profiles import time_limit
from hwprofiles.engine.profiles.time_limit import StopTime
from hwprofiles.engine.usage.report import UsageQuery, UsageReport, report
from hwprofiles.engine.workloads.owner_tree import OwnerTree
from hwprofiles.kube.client import Client
from hwprofiles.kube.errors import ForbiddenError
from hwprofiles.model import names
from hwprofiles.model.api import NAMESPACE, POD, PartialObject
from hwprofiles.model.cluster import Namespace
from hwprofiles.model.errors import RefusedError
from hwprofiles.model.objects import text_at
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.syntax import is_namespace_name
from hwprofiles.model.text import quoted
from hwprofiles.model.times import rfc3339
from hwprofiles.model.usage import RECORD_LABEL, USAGE_RECORD, RecordName, UsageRecord
from hwprofiles.operations.workloads import api_of

_RECORDS_PER_PAGE = 50
Groupings = Iterable[tuple[str, ...]]


def read_usage(client: Client, query: UsageQuery, currency: str, also_by: Groupings = ()) -> list[UsageReport]:
    """For those who may list UsageRecords: the query's report, and one for each further grouping.

    A project that exists is not shown an earlier one of its name.
    """
    # Otherwise the API server may read the whole history from etcd, once for each list. A report says where it ends.
    stored = stored_names(client, from_cache=True)
    if query.project:
        query = replace(query, project_uid=_uid_of(client, query.project))
    records = list(records_named(client, [name for name in stored if query.needs(name)], from_cache=True))
    now, has_earlier = datetime.now(UTC), _has_earlier(stored, query)
    queries = (query, *(replace(query, by=by) for by in also_by))
    return [report(records, each, currency=currency, now=now, has_earlier=has_earlier) for each in queries]


def read_usage_for_member(
    own: Client, member: Client, query: UsageQuery, currency: str, also_by: Groupings = ()
) -> list[UsageReport]:
    """Reads with the console's `own` account, for someone who may see the pods of the query's project."""
    # A RoleBinding cannot outlive its namespace, so the right is one in today's project of this name.
    if not (query.project and member.can("list", POD, query.project) and _uid_of(own, query.project)):
        raise ForbiddenError(403, f"You may not see the usage of project {quoted(query.project)}. Choose one of yours.")
    return read_usage(own, query, currency, also_by)


def usage_in(snapshot: Snapshot, query: UsageQuery) -> UsageReport:
    """From files."""
    records = snapshot.all(UsageRecord)
    if project := snapshot.get(Namespace, query.project):
        query = replace(query, project_uid=project.uid)
    has_earlier = _has_earlier((record.identity for record in records), query)
    return report(records, query, currency=snapshot.settings.currency, now=datetime.now(UTC), has_earlier=has_earlier)


def stored_names(client: Client, *, from_cache: bool = False) -> list[RecordName]:
    pages = client.pages(USAGE_RECORD, shape=PartialObject, metadata_only=True, from_cache=from_cache)
    return [name for page in pages for item in page.items or () if (name := RecordName.parse(item.metadata.name))]


def stop_time_of(tree: OwnerTree, snapshot: Snapshot) -> StopTime | None:
    """None unless it is a running workbench under a limit. The tree must have its pods, as those of a survey do."""
    return time_limit.stop_time(tree.manifest, tree.kind, tree.first_pod, snapshot, datetime.now(UTC), tree.idle_since)


def extend(client: Client, tree: OwnerTree, snapshot: Snapshot) -> datetime:
    """Gives a workbench its profile's full time from now, without a restart. Returns when it will stop."""
    stop = stop_time_of(tree, snapshot)
    if stop is None:
        raise RefusedError(f"{quoted(tree.name)} has no time limit, so there is nothing to extend.")
    now = datetime.now(UTC).replace(microsecond=0)
    patch = {"metadata": {"annotations": {names.STOP_AT: rfc3339((now + stop.longest_extension).timestamp())}}}
    patched = client.patch(api_of(client, tree), tree.name, tree.namespace, patch)
    return (time_limit.stop_time(patched, tree.kind, tree.first_pod, snapshot, now, tree.idle_since) or stop).at


def records_named(client: Client, wanted: list[RecordName], *, from_cache: bool = False) -> Iterator[UsageRecord]:
    if wanted:
        selector = f"{RECORD_LABEL} in ({','.join(map(str, wanted))})"
        for page in client.pages(USAGE_RECORD, labels=selector, page_size=_RECORDS_PER_PAGE, from_cache=from_cache):
            yield from map(UsageRecord.from_wire, page.items or ())


def _has_earlier(stored: Iterable[RecordName], query: UsageQuery) -> bool:
    return any(name.span.end <= query.span.start for name in stored)


def _uid_of(client: Client, project: str) -> str:
    """Empty if there is no such project. It lists, since the console's account may not get."""
    found = client.items(NAMESPACE, fields=f"metadata.name={project}") if is_namespace_name(project) else []
    return next((text_at(namespace, "metadata", "uid") for namespace in found), "")
