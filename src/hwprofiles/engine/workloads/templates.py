"""A workload seen as its pod templates, the same for every kind. Writing to one changes the manifest."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from hwprofiles.engine.workloads.kinds import OBJECT_NAME, Kind, Role, TemplateRow
from hwprofiles.engine.workloads.paths import Found, Place, expect, find, named
from hwprofiles.model import names
from hwprofiles.model.amounts import Phase
from hwprofiles.model.finding import FieldPath, format_path
from hwprofiles.model.objects import Json, clone, dig, text_at
from hwprofiles.model.quantity import Quantity
from hwprofiles.model.settings import HAMI_SHARES, Settings
from hwprofiles.model.taints import Toleration
from hwprofiles.model.text import quoted

SIDES = ("requests", "limits")
_DEFAULT_SETTINGS = Settings()
CONTAINER_LISTS = ("containers", "initContainers")


class Container(NamedTuple):
    name: str
    resources: Place
    phase: Phase = Phase.RUNNING


class Metadata:
    def __init__(self, place: Place) -> None:
        self.labels = place / "labels"
        self.annotations = place / "annotations"

    def annotation(self, key: str) -> str:
        value = self.annotations.map().get(key, "")
        return value if isinstance(value, str) else _no_text(value, self.annotations / key)

    def label(self, key: str) -> str:
        value = self.labels.map().get(key, "")
        return value if isinstance(value, str) else _no_text(value, self.labels / key)


def _no_text(value: object, place: Place) -> str:
    """Null is as good as absent."""
    return "" if value is None else expect(value, str, place.path)


class Template:
    """`root` is the object of this `kind` that has it: the workload, or a component that the workload wraps."""

    def __init__(
        self, workload: "Workload", kind: Kind, root: Found, row: TemplateRow, anchor: Found, spec: Place
    ) -> None:
        self.workload = workload
        self.kind = kind
        self.row = row
        self.spec = spec
        self.coordinates = row.role is Role.COORDINATOR
        self.title = row.title or _title(anchor, row)
        self.admitted_container = ""
        """The main container that the record names, which stays so whatever is later put before it."""
        self.is_accelerator: Callable[[str], bool] = _DEFAULT_SETTINGS.is_accelerator
        self._root = root
        self.anchor = anchor
        self._containers: list[Container] | None = None

        def metadata_at(steps: Any) -> Metadata | None:
            return None if steps is None else Metadata(Place(anchor.node, anchor.path, steps))

        is_objects_own = not anchor.path and row.metadata == ("metadata",)
        self.metadata = workload.metadata if is_objects_own else metadata_at(row.metadata)
        self.own_levels = [level for level in (self.metadata, metadata_at(row.outer_metadata)) if level]
        is_inside_component = root.path and anchor.path != root.path
        self._component = [Metadata(Place(root.node, root.path, ("metadata",)))] if is_inside_component else []

    @property
    def levels(self) -> list[Metadata]:
        """Where its annotations may stand, innermost first."""
        if self.coordinates or self.metadata is self.workload.metadata:
            return self.own_levels
        return [*self.own_levels, *self._component, self.workload.metadata]

    def annotation(self, key: str) -> str:
        for level in self.levels:
            if value := level.annotation(key):
                return value
        return ""

    @property
    def replicas(self) -> int | None:
        """How many of its pods run at a time, also while it is suspended. None where the manifest does not say."""
        anchor = self.anchor._replace(path=self.anchor.path[len(self._root.path) :])
        return 0 if self.overrides_workers else self.row.replicas(self._root.node, anchor)

    @property
    def purpose(self) -> str:
        return self.workload.kind.purpose or self.annotation(names.PURPOSE)

    @property
    def overrides_workers(self) -> bool:
        return self.row.overrides_workers is not None and self.row.overrides_workers(self.anchor)

    @property
    def queue(self) -> str:
        """Kueue also queues a pod by its own label, where its owner has none."""
        own = self.metadata.label(names.QUEUE_LABEL) if self.metadata else ""
        return self.workload.queue_metadata.label(names.QUEUE_LABEL) or own

    @property
    def node_selector(self) -> dict[str, str]:
        return {key: value for key, value in (self.spec / "nodeSelector").map().items() if value is not None}

    @property
    def tolerations(self) -> list[Toleration]:
        return [Toleration.from_json(item) for item in (self.spec / "tolerations").items() if item is not None]

    def containers(self) -> list[Container]:
        """The list is shared, so do not change it. It is read anew for a row whose containers appear on writing."""
        if self._containers is None or self.row.container_is_optional or self.row.operators_sidecars:
            inline = self._inline_container() if self.row.inline_containers else None
            self._containers = [*([inline] if inline else []), *self._listed(), *self._added()]
        return self._containers

    def main_container(self) -> Container | None:
        """None where the user names one that it does not have."""
        running = {each.name: each for each in reversed(self.containers()) if each.phase is Phase.RUNNING}
        chosen, usual = self.annotation(names.MAIN_CONTAINER), self.usual_container_name
        if not running and self.row.container_is_optional and chosen in ("", usual):
            return Container(usual, self.optional_container / "resources")
        if chosen or len(running) < 2:
            return running.get(chosen or next(iter(running), ""))
        preferred = filter(None, (usual, self.admitted_container, self.annotation(names.DEFAULT_CONTAINER)))
        if name := next((name for name in preferred if name in running), None):
            return running[name]
        asking = [each for each in running.values() if self._asks_for_accelerator(each)]
        asking = asking or [each for each in running.values() if each.resources.map().get("claims")]
        return asking[0] if len(asking) == 1 else list(running.values())[-1]

    def _asks_for_accelerator(self, container: Container) -> bool:
        amounts = (item for side in SIDES for item in (container.resources / side).map().items())
        return any(
            name in HAMI_SHARES or (self.is_accelerator(name) and Quantity.parse_or_none(amount))
            for name, amount in amounts
        )

    @property
    def usual_container_name(self) -> str:
        return self.workload.name if self.row.main_container == OBJECT_NAME else self.row.main_container

    @property
    def optional_container(self) -> Place:
        return self.spec / "containers" / named(self.row.main_container)

    def describe(self, container: Container | None = None) -> str:
        """The subject of a sentence. A template is named only where the workload has several."""
        if container is None:
            return self.title if len(self.workload.templates) > 1 else "the pod"
        where = f" of {self.title}" if len(self.workload.templates) > 1 else ""
        return f"{container.phase.value} {quoted(container.name)}{where}"

    def check_types(self) -> None:
        for level in self.levels:
            level.annotations.map()
            level.labels.map()
        for resources in (self.spec / "resources", *[container.resources for container in self.containers()]):
            for side, amounts in resources.map().items():
                if side in SIDES and amounts is not None and not isinstance(amounts, dict):
                    expect(amounts, dict, (*resources.path, side))
        for key, value in (self.spec / "nodeSelector").map().items():
            if value is not None and not isinstance(value, str):
                expect(value, str, (*self.spec.path, "nodeSelector", key))
        for index, toleration in enumerate((self.spec / "tolerations").items()):
            if toleration is not None and not isinstance(toleration, dict):
                expect(toleration, dict, (*self.spec.path, "tolerations", index))

    def _inline_container(self) -> Container | None:
        row, anchor = self.row, self.anchor
        if row.inline_containers and row.container_is_optional:
            steps = (row.inline_containers[0], row.inline_resources)
            return Container(row.main_container, Place(anchor.node, anchor.path, steps))
        for field in row.inline_containers:
            if (node := anchor.node.get(field)) is not None:
                path = (*anchor.path, field)
                return Container(row.main_container, Place(expect(node, dict, path), path, (row.inline_resources,)))
        return None

    def _added(self) -> Iterator[Container]:
        for name, path in self.row.operators_sidecars:
            resources = Place(self._root.node, self._root.path, (*path, "resources"))
            if resources.get() is not None:
                yield Container(name, resources, Phase.SIDECAR)

    def _listed(self) -> Iterator[Container]:
        for field in CONTAINER_LISTS:
            place = self.spec / field
            for index, item in enumerate(place.items()):
                if item is None:
                    continue
                path = (*place.path, index)
                expect(item, dict, path)
                phase = Phase.of_init(item.get("restartPolicy")) if field == "initContainers" else Phase.RUNNING
                yield Container(text_at(item, "name"), Place(item, path, ("resources",)), phase)


class Workload:
    """Raises `MalformedError` where a field that we read has the wrong type."""

    def __init__(self, manifest: Json, kind: Kind) -> None:
        self.manifest = manifest
        self.kind = kind
        self.name = text_at(manifest, "metadata", "name") or text_at(manifest, "metadata", "generateName")
        self.metadata = Metadata(Place(manifest, (), ("metadata",)))
        is_the_same = kind.queue_metadata == ("metadata",)
        self.queue_metadata = self.metadata if is_the_same else Metadata(Place(manifest, (), kind.queue_metadata))
        self.metadata.annotations.map()
        self.components = list(find(manifest, kind.components)) if kind.components else []
        self.templates: list[Template] = []
        for component in self.components:
            if wrapped := kind.wrapped_kind(component.node):
                self.templates += self._find_templates(wrapped, component)
        self.templates += self._find_templates(kind, Found(manifest, (), ()))
        for template in self.templates:
            template.check_types()

    def copy(self) -> "Workload":
        return Workload(clone(self.manifest), self.kind)

    def template(self, title: str) -> Template | None:
        return next((template for template in self.templates if template.title == title), None)

    @property
    def queue_labels(self) -> dict[str, str]:
        labels = {key: self.queue_metadata.label(key) for key in (names.QUEUE_LABEL, names.PRIORITY_LABEL)}
        return {key: value for key, value in labels.items() if value}

    def _find_templates(self, kind: Kind, root: Found) -> list[Template]:
        templates: dict[FieldPath, Template] = {}
        for row in kind.templates:
            for anchor in find(root.node, row.anchor, root.path, root.names):
                spec = Place(anchor.node, anchor.path, row.spec)
                if not row.spec_is_optional:
                    if spec.get() is None or (row.needs_containers and "containers" not in spec.map()):
                        continue
                    spec = Place(spec.map(), spec.path)
                # An earlier row says more about a template than a later one that covers it too.
                templates.setdefault(spec.path, Template(self, kind, root, row, anchor, spec))

        for template in templates.values():
            if template.row.role is Role.HEAD:
                has_workers = any(other.row.role is Role.WORKER for other in templates.values())
                is_put_to_work = bool(template.row.works_when) and dig(root.node, *template.row.works_when) is True
                template.coordinates = has_workers and not is_put_to_work
        return list(templates.values())


def _title(anchor: Found, row: TemplateRow) -> str:
    fields = [step for step in row.spec if isinstance(step, str)]
    if fields[-1:] == ["spec"]:
        fields.pop()
    return format_path((*anchor.names, *fields)) if anchor.names or fields else "spec"
