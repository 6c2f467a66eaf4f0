"""The engine's answers in the words of the pages."""

import re
from collections.abc import Iterable
from datetime import timedelta
from decimal import Decimal

from msgspec import Struct
from msgspec.structs import replace

from hwprofiles.console import refusals
from hwprofiles.engine.inventory.assessment import BindingState
from hwprofiles.engine.profiles import summary
from hwprofiles.engine.quotas.codes import QuotaCode
from hwprofiles.engine.quotas.report import QuotaUse
from hwprofiles.engine.scheduling.prediction import FitCode, Gap, Prediction, Size, Verdict
from hwprofiles.engine.simulation.changes import Change
from hwprofiles.engine.why.explanation import RunState, WhyCode
from hwprofiles.model import names
from hwprofiles.model.finding import Finding
from hwprofiles.model.gpu_cluster import READY, GpuCluster
from hwprofiles.model.profile import MODEL_SERVING, PURPOSES, WORKBENCH, Profile, Range
from hwprofiles.model.quantity import Quantity
from hwprofiles.model.syntax import DEVICE_CLASS_PREFIX
from hwprofiles.model.text import counted, listed

PURPOSE_TITLES = {WORKBENCH: "Workbenches", MODEL_SERVING: "Model serving"}
UNITS = (("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1))

SCOPE_OFF = "Project-scoped profiles are switched off in Cluster settings, so this one is offered to nobody."
_NO_HARDWARE = "No node has this hardware."

# These reasons quote labels, taints and queues, which only an admin can act on and which may name other projects.
_OTHER_HARDWARE = "Other nodes do not have this hardware."
_WITHOUT_NODE_DETAILS: dict[str, str] = {
    FitCode.SELECTOR: _OTHER_HARDWARE,
    FitCode.NOT_OFFERED: _OTHER_HARDWARE,
    FitCode.POOL_UNFIT: "The nodes that could be started would not hold it.",
    FitCode.TAINT: "Some nodes are reserved for other work.",
    FitCode.FLAVOR_MISMATCH: "Some of the queue's hardware does not suit it.",
    FitCode.QUEUE_TOPOLOGY: "The queue keeps these pods close together, and finds no such place with room.",
    FitCode.QUEUE_MISSING: "Its queue is not set up, or not completely.",
    FitCode.QUEUE_EXCLUDES_PROJECT: "Its queue does not take work from this project.",
}
# Fields whose id is not their label.
_FIELD_TITLES = {
    "display_name": "Name",
    "namespace": "Scope",
    "purpose": "For",
    "args": "Arguments",
    "env": "Environment variables",
    "other_accelerators": "Recommended accelerators",
    "location": "Model location",
    "profile": "Hardware profile",
    "gpu_clusters": "GPU clusters",
    "queue": "Local queue",
    "default_per_accelerator": "Default for each accelerator",
    "max_per_accelerator": "Maximum for each accelerator",
    "claim_template": "Resource claim template",
    "supportContact": "Whom to ask",
    "workbenchUrl": "Workbench address",
}
_THOUSANDTHS = re.compile(r"\b([0-9]+)m\b")
_PLAIN_WORD = re.compile(r"[a-z]+\b(?![./])")


class Badge(Struct, frozen=True):
    text: str
    colour: str
    detail: str = ""


_OUTCOMES = {
    Verdict.SCALABLE: Badge("Starts a new node", "blue"),
    Verdict.BUSY: Badge("Would have to wait", "yellow"),
    Verdict.UNFIT: Badge("Cannot run", "red"),
    Verdict.UNKNOWN: Badge("Not known whether it starts", "grey"),
}
_RUN_STATES = {
    RunState.RUNNING: Badge("Running", "green"),
    RunState.STARTING: Badge("Starting", "blue"),
    RunState.PENDING: Badge("Waiting", "yellow"),
    RunState.QUEUED: Badge("Queued", "yellow"),
    RunState.BLOCKED: Badge("Blocked", "red"),
    RunState.FAILING: Badge("Failing", "red"),
    RunState.WITHOUT_PODS: Badge("No pods", "grey"),
}
_PROFILE_STATE_COLOURS = {
    BindingState.CURRENT: "green",
    BindingState.OUTDATED: "blue",
    BindingState.NOT_APPLIED: "yellow",
    BindingState.DISABLED: "yellow",
    BindingState.OUT_OF_RANGE: "red",
    BindingState.BROKEN: "red",
    BindingState.DELETED: "red",
}


def sentence(text: str) -> str:
    """The engine's messages follow a subject, so many begin in lower case. Names stay as they are."""
    return text[0].upper() + text[1:] if _PLAIN_WORD.match(text) else text


def field_title(field: str) -> str:
    """`resource-0-minimum` is "Resource 1 minimum"."""
    if field.startswith("nodes:"):
        return f"{field.rpartition(':')[2]} nodes"
    words = (str(int(word) + 1) if word.isdecimal() else word for word in re.split(r"[-_]|(?=[A-Z])", field))
    return _FIELD_TITLES.get(field) or " ".join(words).capitalize()


def availability(fit: Prediction, *, sees_nodes: bool, profile: Profile | None = None) -> Badge:
    if fit.verdict is Verdict.READY:
        return Badge(f"{fit.placed:,} free now", "green")
    if fit.verdict is Verdict.UNKNOWN:
        if fit.not_considered and fit.not_considered[0].code == Gap.QUEUE:
            return Badge("Depends on the queue", "grey")
        return Badge("Availability unknown", "grey")
    detail = next(iter(reasons(fit.reasons, sees_nodes=sees_nodes)), "")
    if fit.verdict is Verdict.BUSY:
        return Badge("None free now", "yellow", detail)
    if detail == _NO_HARDWARE and profile and names.GPU_CLUSTER in profile.node_selector:
        detail = "Its GPU cluster has no nodes yet. Add some to it first."
    return replace(_OUTCOMES[fit.verdict], detail=detail)


def outcome(prediction: Prediction) -> Badge:
    if prediction.verdict is Verdict.READY:
        return Badge("Would start now" if prediction.pods <= 1 else f"All {prediction.pods} would start now", "green")
    if prediction.verdict is Verdict.BUSY and prediction.placed:
        return Badge(f"Only {prediction.placed} of {prediction.pods} would start now", "yellow")
    return _OUTCOMES[prediction.verdict]


def size(amounts: Size) -> str:
    """CPU and memory first, as everywhere else."""
    return listed(amount(name, amounts[name]) for name in sorted(amounts, key=lambda name: ("/" in name, name)))


def reasons(found: Iterable[Finding], *, sees_nodes: bool) -> list[str]:
    plain = {} if sees_nodes else _WITHOUT_NODE_DETAILS
    messages = list(dict.fromkeys(plain.get(reason.code) or _message_of(reason) for reason in found))
    if messages[:1] == [_OTHER_HARDWARE]:
        messages[0] = _NO_HARDWARE
    return messages


def _message_of(reason: Finding) -> str:
    """A refused creation quotes the API server. A quota's fix only leads to a command."""
    if reason.code == WhyCode.CREATION_REFUSED:
        return refusals.in_plain_words(reason.cause)
    return reason.cause if reason.code in set(QuotaCode) else reason.for_console


def purposes(profile: Profile) -> str:
    return ", ".join(PURPOSE_TITLES[each] for each in PURPOSES if each in profile.visibility) or "All workloads"


def audience(profile: Profile) -> str:
    return f"projects: {summary.audience(profile)}" if profile.has_audience else "all projects"


def resource_title(allowed: Range) -> str:
    return allowed.display_name or allowed.resource.removeprefix(DEVICE_CLASS_PREFIX)


def resource_name(resource: str) -> str:
    device_class = resource.removeprefix(DEVICE_CLASS_PREFIX)
    return resource if device_class == resource else f"device class {device_class}"


def shares(profile: Profile) -> str:
    """What follows the count of accelerators."""
    both = (("comes with", profile.default_per_accelerator), ("allows", profile.max_per_accelerator))
    parts = [f"{verb} {size(amounts)}" for verb, amounts in both if amounts]
    return f"Each accelerator {', and '.join(parts)}." if parts else ""


def default_size(allowed: Range) -> str:
    return f"{decimal(allowed.default)} {'memory' if allowed.resource == 'memory' else resource_title(allowed)}"


def leeway(allowed: Range) -> str:
    return "" if allowed.minimum == allowed.maximum else f"({decimal(allowed)})"


def decimal(amounts: Quantity | Range | int | str) -> str:
    """In CPUs, not in thousandths of one: 2500m is 2.5."""
    return _THOUSANDTHS.sub(lambda match: str(Decimal(match[1]) / 1000), str(amounts))


def number(amount: float) -> str:
    """With fewer decimals the larger it is."""
    if 0 < amount < 0.001:
        return "< 0.001"
    return f"{amount:,.{0 if amount >= 100 or not amount else 1 if amount >= 1 else 3}f}"


def money(amount: Decimal | float, currency: str) -> str:
    """Less than a cent is not shown as nothing."""
    return f"{amount:,.{4 if 0 < amount < 0.01 else 2}f} {currency}"


def duration(span: timedelta) -> str:
    """Its two largest units: "1 day 4 hours"."""
    left = round(span.total_seconds())
    parts: list[str] = []
    for unit, size in UNITS:
        count, left = divmod(left, size)
        parts += [counted(count, unit) if count else ""] if count or parts else []
    return " ".join(parts[:2]).strip() or "no time"


def change(found: Change) -> str:
    if found.field == "tolerations":
        return str(found)
    subject = resource_name(found.subject)  # An amount's subject begins with its resource.
    sides = f"{found.before or 'none'} → {found.after or 'none'}"
    return f"{subject}: {decimal(sides) if found.container else sides}"


def person(user: str) -> str:
    """A service account as NAMESPACE/NAME."""
    prefix = "system:serviceaccount:"
    return user.removeprefix(prefix).replace(":", "/") if user.startswith(prefix) else user


def amount(resource: str, quantity: Quantity | int) -> str:
    return f"{decimal(quantity)} {_short_name(resource)}"


def accelerator(model: str, resource: str) -> str:
    """A slice has the label of the GPU that it is cut from."""
    if not model:
        return resource
    is_unnamed_slice = "/mig-" in resource and "MIG" not in model
    return model.replace("-", " ") + (f", {_short_name(resource)}" if is_unnamed_slice else "")


def _short_name(resource: str) -> str:
    device = resource.rpartition("/")[2]
    if device.startswith("mig-"):
        return f"MIG {device.removeprefix('mig-')}"
    if resource.startswith("rdma/"):
        return "RDMA"
    if resource.startswith(DEVICE_CLASS_PREFIX):
        device = device.partition(".")[0]
    return device.upper() if device in ("cpu", "gpu", "tpu") else resource.removeprefix(DEVICE_CLASS_PREFIX)


def run_state(state: RunState) -> Badge:
    return _RUN_STATES.get(state) or Badge(state.capitalize(), "grey")


def profile_state(state: BindingState) -> Badge:
    return Badge(state.replace("-", " ").capitalize(), _PROFILE_STATE_COLOURS.get(state, "grey"), state.meaning)


def cluster_state(cluster: GpuCluster) -> Badge:
    """A condition's reason, such as `NotEnoughNodes`, as words."""
    reason = cluster.state
    if reason == READY and not cluster.status.members:
        return Badge("No nodes", "grey")
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", reason).capitalize()
    return Badge(words, {"Ready": "green", "Pending": "blue", "Provisioning": "blue"}.get(reason, "yellow"))


def quota_terms(use: QuotaUse) -> str:
    """All but the limit itself."""
    sentences = {
        "No guarantee." if use.limit is None and use.is_lent else "The profile's default.": use.is_default,
        f"{use.per_person} for each person.": use.per_person is not None,
        f"May borrow {use.borrow}.": use.borrow,
        f"Has used {use.used_hours or 0:.0f} of {use.budget_hours} GPU-hours {use.budget_period}.": use.budget_hours
        is not None,
        "In the format of release 0.2.0.": use.needs_migration,
    }
    return " ".join(sentence for sentence, applies in sentences.items() if applies)
