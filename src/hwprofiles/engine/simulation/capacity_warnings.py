"""Warns of an admitted pod that no node, pool or quota could hold. It needs no pods, so admission can afford it."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any, TypeVar

from msgspec.structs import replace

from hwprofiles.engine.admission.codes import Code
from hwprofiles.engine.admission.request import Injected
from hwprofiles.engine.hardware.capacity import Capacity
from hwprofiles.engine.hardware.sharing import GpuSharing, Strategy, sharing_of
from hwprofiles.engine.quotas import budget
from hwprofiles.engine.quotas.codes import QuotaCode
from hwprofiles.engine.quotas.gate import least_together
from hwprofiles.engine.quotas.quota import Quotas
from hwprofiles.engine.scheduling.evaluation import Evaluation, SchedulingContext
from hwprofiles.engine.scheduling.pod_sets import as_pod, plain_shape, pod_set_of
from hwprofiles.engine.scheduling.prediction import Verdict
from hwprofiles.engine.scheduling.profile_quota import borrows, demands_of, never_fits, without_our_queue
from hwprofiles.engine.scheduling.shape import PodSet, PodShape
from hwprofiles.engine.workloads.templates import Template
from hwprofiles.model.finding import Finding, warning
from hwprofiles.model.node import Node
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.syntax import is_device
from hwprofiles.model.taints import Toleration

T = TypeVar("T")

_ANSWERS_KEPT = 4096
_ANY_TAINT = (Toleration(operator="Exists"),)


class EmptyNodes:
    """A cluster's nodes and pools, empty. Make a new one when either changes. Threads may share it.

    Some node of a large cluster is always changing, so the nodes are indexed only for a pod that none of them holds.
    """

    def __init__(self, nodes: Iterable[Node], snapshot: Snapshot) -> None:
        self._nodes = list(nodes)
        self._snapshot = snapshot
        self._answers: dict[object, Any] = {}

    def obstacle(self, pod_set: PodSet) -> Finding | None:
        """The deciding cause why not even one of these pods could ever be placed. None if one could, or may.

        Admission sees no pods, so their rules about each other are left out. So is a queue, whose flavors may add
        any toleration.
        """
        if obstacles := pod_set.all_obstacles:
            return obstacles[0]
        whole = pod_set.shape
        shape = PodShape(
            requests=whole.requests,
            selector=whole.selector,
            tolerations=_ANY_TAINT if whole.queue else whole.tolerations,
            node_rules=whole.node_rules,
            namespace=whole.namespace,
        )
        key = tuple(shape.requests.items()), tuple(shape.selector.items()), shape.tolerations, shape.node_rules
        return self._remembered(key, lambda: self._find_obstacle(replace(pod_set, shape=shape, count=1)))

    def sharing_below(self, shape: PodShape, resource: str) -> GpuSharing | None:
        """How the GPUs are shared, if every node that the pod selects gives it less than its count suggests."""
        key = resource, shape.requests[resource], tuple(shape.selector.items())
        return self._remembered(key, lambda: self._find_sharing(shape, resource))

    def _remembered(self, key: object, find: Callable[[], T]) -> T:
        answers = self._answers
        if key not in answers:
            if len(answers) >= _ANSWERS_KEPT:
                answers = self._answers = {}
            answers[key] = find()
        answer: T = answers[key]
        return answer

    def _find_sharing(self, shape: PodShape, resource: str) -> GpuSharing | None:
        sharing, labels = None, shape.selector.items()
        for node in self._nodes:
            if resource in node.allocatable and labels <= node.labels.items():
                sharing = sharing_of(node, resource)
                if sharing is None or sharing.most >= shape.requests[resource]:
                    return None
        return sharing

    def _find_obstacle(self, pod_set: PodSet) -> Finding | None:
        if not self._nodes or self._has_node_for(pod_set.shape):
            return None
        evaluation = Evaluation([pod_set], SchedulingContext(None, self._capacity, self._snapshot))
        return evaluation.reasons()[0] if evaluation.verdict is Verdict.UNFIT else None

    def _has_node_for(self, shape: PodShape) -> bool:
        labels, requests = shape.selector.items(), shape.requests.items()
        return any(
            all(node.allocatable.get(resource, 0) >= amount for resource, amount in requests) and shape.may_run_on(node)
            for node in self._nodes
            if labels <= node.labels.items()
        )

    @cached_property
    def _capacity(self) -> Capacity:
        return Capacity(self._nodes)


def capacity_warnings(
    injected: Iterable[Injected], project: str, snapshot: Snapshot, hardware: EmptyNodes
) -> Iterator[Finding]:
    quotas, pod_sets = Quotas.shared(snapshot), []
    for template, profile in injected:
        try:
            shape = plain_shape(template, project, snapshot)
            pod_set = PodSet(shape, 1, profile=profile) if shape else pod_set_of(as_pod(template), 1, project, snapshot)
        except ValueError:
            continue  # The API server refuses it, and says which field is wrong.
        yield from _share_warnings(template, pod_set.shape, hardware)
        if obstacle := hardware.obstacle(pod_set):
            message = f"{template.describe()} will wait: {obstacle.message}"
            yield warning(Code.NO_NODE_FITS, message, template.spec.path)
        if (pod_set.shape.devices or pod_set.shape.claims) and quotas.of(project):
            shape, pods = without_our_queue(pod_set.shape, snapshot), template.replicas or 0
            pod_sets.append(replace(pod_set, shape=shape, count=pods, together=least_together(template, pods)))
    for demand in demands_of(pod_sets, project, quotas) if pod_sets else ():
        yield from budget.admission_warnings(demand.quota)
        if refusal := never_fits(demand, snapshot):
            yield warning(refusal.code, f"its pods will wait for ever. {refusal.cause}")
        elif demand.quota.may_borrow and borrows(demand, used := demand.quota.stored.status.used):
            message = (
                f"the project holds {used} {demand.subject}, and is guaranteed {demand.quota.limits.gpus or 'none'}. "
                "Beyond that, work runs on borrowed GPUs, and is stopped and queued again when their owner needs them."
            )
            yield warning(QuotaCode.BORROWED, message)


def _share_warnings(template: Template, shape: PodShape, hardware: EmptyNodes) -> Iterator[Finding]:
    """For a count that gains nothing on any node that the pod may go to."""
    for resource, amount in shape.requests.items():
        if amount > 1 and is_device(resource) and (sharing := hardware.sharing_below(shape, resource)):
            effect = (
                "HAMi gives each from another card, and no node has so many"
                if sharing.strategy is Strategy.HAMI
                else "more than one gives no more compute, and the node may refuse the pod"
            )
            message = (
                f"{template.describe()} asks for {amount} {resource}, which are shares of a GPU ({sharing.strategy}): "
                f"{effect}. Ask for fewer, or use a profile of whole GPUs."
            )
            yield warning(Code.SHARES_NOT_CARDS, message, template.spec.path)
