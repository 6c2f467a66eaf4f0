"""What a row of the table of kinds says. The rows are in `catalog`."""

from collections.abc import Callable
from enum import Enum

from msgspec import Struct

from hwprofiles.engine.workloads.paths import Found, Pattern, Steps
from hwprofiles.engine.workloads.progress import Ending
from hwprofiles.engine.workloads.replicas import Replicas, one
from hwprofiles.model.api import ApiKind
from hwprofiles.model.objects import Json, dig, group_of, text_at

OBJECT_NAME = "{the object's name}"


class Role(Enum):
    WORKER = "worker"
    COORDINATOR = "coordinator"
    """Gets a profile only from its own template."""
    HEAD = "head"
    """Coordinates where there are workers, and works where there are none."""


class Fixed(Enum):
    """What Kubernetes, or the kind's own operator, lets nobody change once the workload exists."""

    NOTHING = "nothing"
    POD = "amounts and placement"
    JOB = "amounts, and the template's placement and metadata unless the job is suspended"
    COMPONENTS = "everything in the objects that it wraps"


class Queueing(Enum):
    """How Kueue holds the kind back, which decides when its queue may change."""

    NONE = "none"
    """Kueue sees only the objects that this one makes."""
    SUSPEND = "suspend"
    GATE = "gate"
    EACH_POD = "each pod"
    POD_GROUP = "pod group"
    """Kueue also freezes the pods' amounts and placement."""


class PassesOn(Enum):
    """What the operator gives its children of a template. `admission.children` completes the rest."""

    EVERYTHING = "everything"
    METADATA_ONCE = "the pods' labels and annotations only when it creates the child"
    NOT_THE_QUEUE = "its templates, but none of the object's own labels"
    NOT_TO_ALL = "it may make more pods with accelerators than those of its templates"


class Stop(Enum):
    """How a workload is stopped, and started again."""

    NONE = "none"
    REPLICAS = "replicas"
    SUSPEND = "suspend"
    ANNOTATION = "annotation"


class TemplateRow(Struct, frozen=True, kw_only=True):
    anchor: Pattern
    """Finds the maps that the other paths start from. The defaults below suit a plain pod template."""
    spec: Steps = ("spec",)
    metadata: Steps | None = ("metadata",)
    """Where the pods' labels and annotations come from."""
    outer_metadata: Steps | None = None
    """A third place for annotations, between the template's and the object's."""
    main_container: str = ""
    role: Role = Role.WORKER
    replicas: Replicas = one
    """How many of its pods run at a time."""
    works_when: tuple[str, ...] = ()
    """A flag of the object that puts a coordinator to work."""
    is_multi_node_model: bool = False
    """KServe sets the pods' number of GPUs itself. `kserve` tells how many."""
    inline_containers: tuple[str, ...] = ()
    """Fields of the anchor that hold the main container in place of `containers`. The first one present counts."""
    inline_resources: str = "resources"
    spec_is_optional: bool = False
    """The operator runs these pods even if the manifest leaves the spec out."""
    container_is_optional: bool = False
    needs_containers: bool = False
    takes_priority_class: bool = True
    """Where it does not, the class is only recorded, and goes to the operator's child."""
    takes_deadline: bool = True
    """Likewise for `activeDeadlineSeconds`."""
    takes_claims: bool = True
    takes_sidecar_limits: bool = True
    operators_sidecars: tuple[tuple[str, tuple[str, ...]], ...] = ()
    """Containers that the operator adds, each by name and with the path from the object to its `resources`' holder."""
    overrides_workers: Callable[[Found], bool] | None = None
    """For a patch: whether it is laid over the workers' pods."""
    title: str = ""
    """Names the template in messages and in the record, in place of its path."""


class Kind(Struct, frozen=True, kw_only=True):
    api: ApiKind
    templates: tuple[TemplateRow, ...]
    purpose: str = ""
    fixed: Fixed = Fixed.NOTHING
    queueing: Queueing = Queueing.NONE
    queue_metadata: tuple[str, ...] = ("metadata",)
    """Whose labels Kueue reads."""
    short_names: tuple[str, ...] = ()
    shares_name: bool = False
    """Another kind answers to its name, so a reference to it must give its group."""
    stop: Stop = Stop.NONE
    suspend_flag: tuple[str, ...] = ("spec", "suspend")
    """The one that Kueue sets."""
    own_stop_flag: tuple[str, ...] = ()
    """The flag that stops running pods, where that is not `suspend_flag`."""
    may_suspend: Callable[[Json], bool] = lambda _: True
    stop_annotation: tuple[str, str] = ("", "")
    """Its key and value. `{now}` stands for the time."""
    rolls_out: bool = False
    """Kubernetes replaces running pods when the template changes."""
    is_job: bool = False
    """Its pods are meant to finish, so a profile's `max-runtime` holds for them."""
    has_time_limit: bool = False
    """A profile's time limit stops it, if it is a workbench."""
    volume_claims: tuple[str, ...] = ()
    """Where it has `volumeClaimTemplates` and their retention policy."""
    undoes_template_only: bool = False
    """`kubectl rollout undo` brings back an old template, but not the annotations that went with it."""
    ending: Callable[[Json], Ending | None] = lambda _: None
    lacks_pods: Callable[[Json], bool] = lambda _: False
    """Whether it has still to create pods itself, without another object in between."""
    is_gang: bool = False
    """Kueue admits the pods of all its templates at once."""
    gangs: Callable[[Json], int] = lambda _: 1
    """Into how many equal groups those pods fall, where Kueue admits each group by itself."""
    children: tuple[str, ...] = ()
    """For one of Kubernetes' own kinds: the kinds between it and its pods. An operator may make any."""
    passes_on: PassesOn = PassesOn.EVERYTHING
    more_roles_from: tuple[str, ...] = ()
    """A field that names other objects, from which the operator may take roles that the manifest does not have."""
    pod_labels: tuple[tuple[str, str], ...] = ()
    """What Kubernetes' own controller adds to its pods' labels. `{name}` stands for the object's."""
    components: Pattern = ()
    """Finds whole objects inside it, which its operator creates as they stand."""
    wraps: tuple["Kind", ...] = ()
    """The kinds of component whose templates count as its own. Any other is admitted by itself, when it is created."""
    labels_from_pods: tuple[tuple[str, ...], ...] = ()
    """Fields that the API server fills in with the pods' labels."""

    def is_suspended(self, manifest: Json) -> bool:
        return dig(manifest, *self.suspend_flag) is True

    def wrapped_kind(self, component: Json) -> "Kind | None":
        key = group_of(text_at(component, "apiVersion")), text_at(component, "kind")
        return next((kind for kind in self.wraps if (kind.api.group, kind.name) == key), None)

    @property
    def stop_flag(self) -> tuple[str, ...]:
        return self.own_stop_flag or self.suspend_flag

    @property
    def name(self) -> str:
        return self.api.kind

    @property
    def spellings(self) -> set[str]:
        """The words that kubectl takes for it."""
        return {self.name.lower(), f"{self.name.lower()}s", *self.short_names}

    def reference(self, name: str) -> str:
        """Such as `job/train`, or `job.batch.volcano.sh/train`."""
        return f"{self.name.lower()}{f'.{self.api.group}' if self.shares_name else ''}/{name}"

    @property
    def is_built_in(self) -> bool:
        """Kubernetes' own controllers run it; any other kind has an operator."""
        return self.api.group in ("", "apps", "batch")

    @property
    def is_pod(self) -> bool:
        return self.fixed is Fixed.POD
