"""What a cluster would refuse a GpuCluster or a Fabric for, as far as files can tell: they hold no quota or nodes."""

from collections.abc import Iterator

from msgspec.structs import replace

from hwprofiles.engine.gpu_clusters.codes import ClusterCode
from hwprofiles.engine.gpu_clusters.fabrics import missing_fabric, problems_of, wrong_platform
from hwprofiles.engine.gpu_clusters.requests import check_name
from hwprofiles.engine.lint import schema
from hwprofiles.model.fabric import Fabric
from hwprofiles.model.finding import FieldPath, Finding, Severity
from hwprofiles.model.gpu_cluster import GpuCluster
from hwprofiles.model.objects import Json, dig, list_at, name_of, text_at
from hwprofiles.model.snapshot import Snapshot


def lint_gpu_cluster(manifest: Json) -> list[Finding]:
    structural = schema.check(manifest, GpuCluster.api.kind)
    name = name_of(manifest)
    if misnamed := list(check_name(name) if name else ()):
        # A GpuCluster's name has a stricter rule than Kubernetes' own, whose advice would mislead.
        structural = [finding for finding in structural if finding.path != ("metadata", "name")]
    return [*misnamed, *structural]


def lint_against_fabrics(manifest: Json, fabrics: Snapshot) -> Iterator[Finding]:
    """The cluster may have more fabrics than the files, and so another default."""
    name = text_at(manifest, "spec", "fabric")
    if fabric := fabrics.get(Fabric, name):
        for index, request in enumerate(list_at(manifest, "spec", "nodes")):
            platform = text_at(request, "platform")
            if platform and platform not in fabric.platform_names and request.get("count"):
                yield replace(wrong_platform(platform, fabric, fabrics), path=("spec", "nodes", index, "platform"))
    elif name and fabrics.all(Fabric):
        yield replace(missing_fabric(GpuCluster(name="", fabric=name), fabrics), severity=Severity.WARNING)


def lint_fabric(manifest: Json) -> list[Finding]:
    fabric = read_fabric(manifest)
    broken = (Finding(ClusterCode.INVALID_FABRIC, message, path) for path, message in _broken_rules(fabric))
    return schema.followed_by(
        schema.check(manifest, Fabric.api.kind, ClusterCode.INVALID_FABRIC), [*broken, *problems_of(fabric)]
    )


def read_fabric(manifest: Json) -> Fabric:
    whole = schema.conformed(manifest, schema.SCHEMAS[Fabric.api.kind])
    return Fabric.from_wire({"metadata": {"name": dig(whole, "metadata", "name")}, "spec": whole["spec"]})


def _broken_rules(fabric: Fabric) -> Iterator[tuple[FieldPath, str]]:
    """The CRD's CEL rules."""
    if (fabric.pool is None) == (fabric.nebius is None):
        yield ("spec",), "Give exactly one of pool and nebius."
    for index, platform in enumerate(fabric.platforms):
        if fabric.nebius and not platform.preset:
            message = "Each platform of a Nebius fabric needs a preset, such as 8gpu-128vcpu-1600gb."
            yield ("spec", "platforms", index), message
