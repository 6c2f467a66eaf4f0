"""The API server's own defaults that come before admission and would come out differently after it."""

from hwprofiles.engine.workloads.paths import Place
from hwprofiles.engine.workloads.templates import Workload
from hwprofiles.model import names
from hwprofiles.model.objects import map_at


def apply_api_defaults(workload: Workload) -> None:
    """So that a rendered manifest, applied later, is stored as the original would have been."""
    if not workload.kind.is_built_in or not workload.templates:
        return
    template = workload.templates[0]
    if workload.kind.is_pod:
        for container in template.containers():
            requests, limits = container.resources / "requests", (container.resources / "limits").map()
            own = requests.map()
            requests.update({name: each for name, each in limits.items() if each is not None and own.get(name) is None})
        return

    labels = template.metadata.labels.map() if template.metadata else {}
    pod_labels = {key: value for key, value in labels.items() if not key.startswith(names.PROFILE_LABEL)}
    for path in workload.kind.labels_from_pods:
        if pod_labels and not map_at(workload.manifest, *path):
            Place(workload.manifest, (), path).set(dict(pod_labels))
