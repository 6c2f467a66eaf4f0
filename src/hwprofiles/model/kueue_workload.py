"""One of Kueue's Workloads, as far as it tells what waits in a queue."""

from typing import Annotated, ClassVar, Self

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from hwprofiles.model.api import ApiKind, At, Stored
from hwprofiles.model.kueue import KUEUE_WORKLOAD
from hwprofiles.model.objects import (
    Json,
    condition_of,
    dig,
    int_at,
    is_true,
    list_at,
    map_at,
    name_of,
    namespace_of,
    text_at,
)
from hwprofiles.model.pod import Pod


class PendingPods(Struct, frozen=True):
    pod: Pod
    """Where the Workload stands for pods that exist, this has none of their metadata."""
    count: int
    claim_templates: tuple[str, ...] = ()


class QueuedWork(Stored, frozen=True, kw_only=True):
    api: ClassVar[ApiKind] = KUEUE_WORKLOAD

    queue: str = ""
    """Empty once it is finished or deactivated."""
    pending: tuple[PendingPods, ...] = ()
    """Empty once it is admitted too, like all that follows."""
    has_quota: bool = False
    """Then it waits for an admission check, such as an autoscaler's."""
    owner_kind: Annotated[str, At("metadata", "ownerReferences", 0, "kind")] = ""
    owner_name: Annotated[str, At("metadata", "ownerReferences", 0, "name")] = ""
    priority: Annotated[int, At("spec", "priority")] = 0
    created: Annotated[str, At("metadata", "creationTimestamp")] = ""
    gave_way: bool = False
    """It ran on borrowed quota, and Kueue took that back."""
    was_turned_down: bool = False
    """Kueue has tried it, and is evicting nothing for it."""

    @classmethod
    def from_wire(cls, raw: Json) -> Self:
        name, namespace, queue = name_of(raw), namespace_of(raw), text_at(raw, "spec", "queueName")
        has_ended = dig(raw, "spec", "active") is False or is_true(raw, "Finished")
        if has_ended or is_true(raw, "Admitted"):
            return cls(name=name, namespace=namespace, queue="" if has_ended else queue)
        verdict = text_at(condition_of(raw, "QuotaReserved"), "message")
        return cls.read(
            raw,
            queue=queue,
            pending=tuple(_pending(pod_set, namespace) for pod_set in list_at(raw, "spec", "podSets")),
            has_quota=is_true(raw, "QuotaReserved"),
            gave_way=is_true(raw, "Preempted")
            and condition_of(raw, "Preempted").get("reason") == "InCohortReclamation",
            was_turned_down=verdict.startswith("couldn't assign flavors") and "Pending the preemption" not in verdict,
        )

    @property
    def is_pending(self) -> bool:
        return bool(self.pending) and not self.has_quota


def _pending(pod_set: Json, namespace: str) -> PendingPods:
    template = map_at(pod_set, "template")
    pod = Pod.from_wire(msgspec.convert(template, Pod.wire))
    templates = (text_at(claim, "resourceClaimTemplateName") for claim in list_at(template, "spec", "resourceClaims"))
    return PendingPods(
        replace(pod, namespace=namespace), int_at(pod_set, "count", default=1), tuple(filter(None, templates))
    )
