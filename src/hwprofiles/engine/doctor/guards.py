"""Whether the accelerators can be had only through profiles."""

from collections.abc import Iterator

from msgspec.structs import replace

from hwprofiles.engine.admission.request import enforcement_in
from hwprofiles.engine.admission.reserved_taints import reserved_keys
from hwprofiles.engine.doctor.facts import Facts, Outcome, outcome, warning
from hwprofiles.engine.doctor.installation import lagging_webhooks
from hwprofiles.engine.doctor.remedies import settings_with
from hwprofiles.engine.profiles.requirement import required_profile
from hwprofiles.model import names
from hwprofiles.model.cluster import Namespace
from hwprofiles.model.finding import Finding
from hwprofiles.model.node import Node
from hwprofiles.model.settings import RequireProfile, Settings
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.text import did_you_mean, quoted, some_of

_PREVIEW = "hwp workloads -A --refused"


def guards(facts: Facts) -> Outcome:
    facts.require(Node)
    problems = (
        *lagging_webhooks(facts),
        *_unguarded(facts),
        *_unenforced(facts.snapshot),
        *_unused_reservations(facts),
    )
    if not accelerator_nodes(facts):
        return outcome(problems, "No node has an accelerator to guard.")
    return outcome(problems, "Only profiles reach the accelerators.")


def _unguarded(facts: Facts) -> Iterator[Finding]:
    settings, wanted = facts.snapshot.settings, guarded_settings(facts)
    open_nodes = _open_nodes(facts)
    if wanted.require_profile != settings.require_profile or wanted.reserved_taints != settings.reserved_taints:
        taken = "use the accelerators" if required_profile(facts.snapshot) == "Never" else "run beside the accelerators"
        message = (
            f"Anyone who may create pods can {taken} of {some_of(node.name for node in open_nodes)} without a profile."
        )
        fix = (
            "Apply the Settings below. A profile limits one pod, so give each project a quota too. "
            "First see what the Settings would refuse."
        )
        guarded = settings_with(
            facts.snapshot, require_profile=wanted.require_profile, reserved_taints=wanted.reserved_taints
        )
        yield warning(message, fix, guarded, run=f"{_PREVIEW} --settings FILE")
    ordinary = _ordinary_keys(facts)
    if untainted := [node.name for node in open_nodes if _taint_keys(node) <= ordinary]:
        message = f"No taint keeps other pods off {some_of(untainted)} in particular, so they can fill those nodes."
        yield warning(message, "Taint the node pool, tolerate the taint in its profiles, and add it to reservedTaints.")


def _unenforced(snapshot: Snapshot) -> Iterator[Finding]:
    if restoring := [each.name for each in snapshot.all(Namespace) if each.restore_user]:
        message = f"In {some_of(restoring)}, what the user who restores a backup creates is not checked."
        yield warning(message, f"When the restore is done, remove the namespace's annotation {names.RESTORE_USER}.")
    if snapshot.settings.enforcement == "Warn":
        yield warning(
            "enforcement is Warn, so limits and guards refuse nothing.",
            "Set Deny, once you have seen what it would refuse.",
            run=_PREVIEW,
        )
    elif lenient := [each.name for each in snapshot.all(Namespace) if enforcement_in(each.name, snapshot) == "Warn"]:
        yield warning(
            f"A label makes {some_of(lenient)} only warn.",
            "Remove hwprofiles.dev/enforcement, once you have seen what Deny would refuse.",
            run=_PREVIEW,
        )


def _unused_reservations(facts: Facts) -> Iterator[Finding]:
    snapshot = facts.snapshot
    keys = {key for node in facts.nodes_and_pools for key in _taint_keys(node)}
    for key in snapshot.settings.reserved_taints:
        if key not in keys:
            message = f"No node or pool has the reserved taint {quoted(key)}.{did_you_mean(key, keys)}"
            yield warning(message, "Correct the key, or list the pool that has it in nodePools.")


def guarded_settings(facts: Facts) -> Settings:
    settings, open_nodes = facts.snapshot.settings, _open_nodes(facts)
    if not open_nodes:
        return settings
    keys = sorted({key for node in open_nodes for key in _taint_keys(node)} - _ordinary_keys(facts))
    required: RequireProfile = "Always" if settings.require_profile == "Always" else "Accelerators"
    return replace(settings, require_profile=required, reserved_taints=(*settings.reserved_taints, *keys))


def _ordinary_keys(facts: Facts) -> set[str]:
    """Reserving a taint that nodes without accelerators have too, as spot nodes do, would lock everyone out of them."""
    plain = (_taint_keys(node) for node in facts.nodes_and_pools if not _has_accelerator(node, facts))
    # A node with a taint such as nvidia.com/gpu is an accelerator node whose device plugin is not running.
    return {key for keys in plain if not any(map(facts.snapshot.settings.is_accelerator, keys)) for key in keys}


def _open_nodes(facts: Facts) -> list[Node]:
    reserved = reserved_keys(facts.snapshot)
    return [node for node in accelerator_nodes(facts) if reserved.isdisjoint(_taint_keys(node))]


def accelerator_nodes(facts: Facts) -> list[Node]:
    return [node for node in facts.nodes_and_pools if _has_accelerator(node, facts)]


def _has_accelerator(node: Node, facts: Facts) -> bool:
    is_accelerator = facts.snapshot.settings.is_accelerator
    return bool(facts.census.offered_by(node)) or any(map(is_accelerator, node.allocatable))


def _taint_keys(node: Node) -> set[str]:
    return {taint.key for taint in node.taints if not taint.transient_state}
