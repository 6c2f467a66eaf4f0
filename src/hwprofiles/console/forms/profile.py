"""The form that creates, edits and duplicates a profile."""

from typing import Any, Self

from msgspec import Struct
from msgspec.structs import asdict, astuple

from hwprofiles.console.forms.changes import merged
from hwprofiles.console.forms.fields import WHOLE_FORM, Errors, Fields, as_sent, rows_of, slug, text_of, whole_number
from hwprofiles.console.wording import decimal, field_title
from hwprofiles.engine.profiles.edit import ProfileEdit, RangeEdit, edited
from hwprofiles.engine.profiles.validation import problems_of
from hwprofiles.model import names, syntax
from hwprofiles.model.finding import Finding
from hwprofiles.model.objects import Json, clone, dig, list_at, map_at, text_at
from hwprofiles.model.profile import ACCELERATOR, DEFAULT_LIMITS_PATH, PURPOSES, Profile
from hwprofiles.model.profile_annotations import READERS
from hwprofiles.model.settings import Settings
from hwprofiles.model.taints import Toleration, tolerations_at
from hwprofiles.model.text import quoted


class ResourceRow(Struct):
    identifier: str = ""
    title: str = ""
    type: str = ""
    minimum: str = ""
    default: str = ""
    maximum: str = ""
    limit: str = ""


class SelectorRow(Struct):
    key: str = ""
    value: str = ""


class TolerationRow(Struct):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""
    seconds: str = ""


# The manifest's fields, with the column of each.
_RESOURCE_COLUMNS = {
    "identifier": "identifier",
    "displayName": "title",
    "resourceType": "type",
    "minCount": "minimum",
    "defaultCount": "default",
    "maxCount": "maximum",
}


class ProfileForm(Struct, kw_only=True):
    display_name: str = ""
    name: str = ""
    namespace: str = ""
    description: str = ""
    enabled: bool = True
    visibility: str = ""
    """Purposes with commas between them, or empty for all."""
    resources: list[ResourceRow] = []
    claim_template: str = ""
    placement: str = "nodes"
    selectors: list[SelectorRow] = []
    tolerations: list[TolerationRow] = []
    queue: str = ""
    priority: str = ""
    annotations: dict[str, str] = {}
    """Those that size, share, price and retire it, by the field of `Profile` that each is read into."""

    @classmethod
    def blank(cls, namespace: str, accelerators: list[str]) -> Self:
        standard = [
            ResourceRow("cpu", "CPU", "CPU", "1", "2", "4"),
            ResourceRow("memory", "Memory", "Memory", "2Gi", "4Gi", "8Gi"),
        ]
        return cls(namespace=namespace, resources=[*standard, *map(_accelerator_row, accelerators)])

    @classmethod
    def showing(cls, manifest: Json) -> Self:
        """Amounts come from the manifest, so that unreadable ones can be fixed."""
        profile = Profile.from_wire(manifest)
        resources = []
        for entry in list_at(manifest, "spec", "identifiers"):
            limit = profile.default_limits.get(text_at(entry, "identifier"))
            cells = {column: as_sent(dig(entry, field)) for field, column in _RESOURCE_COLUMNS.items()}
            resources.append(ResourceRow(**cells, limit=decimal(limit) if limit is not None else ""))
        return cls(
            display_name=as_sent(profile.annotations.get(names.DISPLAY_NAME)),
            name=profile.name,
            namespace=profile.namespace,
            description=as_sent(profile.description, "\n"),
            enabled=not profile.disabled,
            visibility=",".join(purpose for purpose in PURPOSES if purpose in profile.visibility),
            resources=resources,
            claim_template=as_sent(profile.claim_template),
            placement="queue" if profile.queue else "nodes",
            selectors=[SelectorRow(*map(as_sent, pair)) for pair in profile.node_selector.items()],
            tolerations=[TolerationRow(*map(as_sent, astuple(each))) for each in profile.tolerations],
            queue=as_sent(profile.queue),
            priority=as_sent(profile.priority_class),
            annotations={field: as_sent(profile.annotations.get(key)) for key, (field, _) in READERS.items()},
        )

    @classmethod
    def sent(cls, form: Fields) -> Self:
        texts = [field for field, kind in cls.__annotations__.items() if kind is str]
        return cls(
            **{field: text_of(form, field) for field in texts},
            annotations={field: text_of(form, field) for field, _ in READERS.values()},
            enabled="enabled" in form,
            resources=rows_of(form, "resource", ResourceRow),
            selectors=rows_of(form, "selector", SelectorRow),
            tolerations=rows_of(form, "toleration", TolerationRow),
        )

    @property
    def resource_name(self) -> str:
        return self.name or slug(self.display_name, syntax.LONGEST_LABEL)

    def change_rows(self, action: str) -> str:
        """Does what an Add or Remove button says. Returns the id of what should have the focus."""
        verb, _, rest = action.partition(":")
        table, _, detail = rest.partition(":")
        tables: dict[str, tuple[list[Any], Struct]] = {
            "resource": (self.resources, _accelerator_row(detail) if detail else ResourceRow()),
            "selector": (self.selectors, SelectorRow()),
            "toleration": (self.tolerations, _new_toleration()),
        }
        if table not in tables:
            return ""
        rows, new = tables[table]
        if verb == "add":
            rows.append(new)
            return f"{table}-{len(rows) - 1}-{new.__struct_fields__[0]}"
        if (index := whole_number(detail)) is not None and index < len(rows):
            del rows[index]
        return f"add-{table}"

    def drop_idle_rows(self, shown: Json) -> None:
        """So that each row left is one entry of the manifest, and a finding's path leads back to it."""
        self.resources = [row for row in self.resources if any(astuple(row))]
        self.selectors = [row for row in self.selectors if any(astuple(row))]
        # A row that was added and left empty reads like a toleration of every taint, which the profile may have.
        is_stored = _toleration(_new_toleration()) in tolerations_at(shown, "spec", "scheduling", "node", "tolerations")
        distinct: dict[object, TolerationRow] = {}
        for row in self.tolerations:
            if is_stored or row != _new_toleration():
                distinct.setdefault(_toleration(row).identity, row)
        self.tolerations = list(distinct.values())

    def written(self, settings: Settings) -> Json:
        """The parts of a manifest that the form says."""
        return edited({"metadata": {}}, self._as_edit(settings))

    def applied_to(self, stored: Json, shown: Json, settings: Settings) -> Json:
        """Changes only what differs from `shown`, and faults that the form has no field for."""
        written = self.written(settings)
        result: Json = clone(merged(shown, written, stored))
        scheduling = map_at(result.setdefault("spec", {}), "scheduling")
        if "node" in scheduling and self.placement != "queue" and "type" not in scheduling:
            scheduling["type"] = "Node"  # This form removed its last row, and someone else has added one.
        for path in (problem.path for problem in problems_of(Profile.from_wire(result))):
            if path == DEFAULT_LIMITS_PATH or (
                path[:2] in (("spec", "scheduling"), ("spec", "dra")) and len(path) <= 3
            ):
                *above, field = path if path == DEFAULT_LIMITS_PATH else path[:2]
                map_at(result, *above).pop(str(field), None)
                if value := dig(written, *above, field):
                    map_at(result, *above)[str(field)] = value
        return result

    def clashes_with(self, stored: Json, shown: Json, settings: Settings) -> list[str]:
        """What saving would lose of this form's changes or of those made since `shown`, or leave unable to work."""
        result = self.applied_to(stored, shown, settings)
        start = _values_in(shown)
        mine, theirs, saved = (
            _values_in(self.showing(each).written(settings)) for each in (self.written(settings), stored, result)
        )
        if theirs == start:
            return []
        lost = [
            title
            for side in (mine, theirs)
            for title in start | side
            if start.get(title) != side.get(title) != saved.get(title)
        ]
        known = {each.code for each in problems_of(Profile.from_wire(stored))}
        broken = (each for each in problems_of(Profile.from_wire(result)) if each.code not in known)
        return list(dict.fromkeys(lost or (_subject_of(each, result) for each in broken)))

    def _as_edit(self, settings: Settings) -> ProfileEdit:
        is_queued = self.placement == "queue"
        ranges = []
        for row in self.resources:
            kind = row.type or (ACCELERATOR if settings.is_accelerator(row.identifier) else "")
            ranges.append(RangeEdit(row.identifier, row.minimum, row.default, row.maximum, kind, row.title))
        return ProfileEdit(
            display_name=self.display_name,
            description=self.description,
            disabled=not self.enabled,
            visibility=tuple(purpose for purpose in self.visibility.split(",") if purpose in PURPOSES),
            annotations={key: self.annotations.get(field, "") for key, (field, _) in READERS.items()},
            ranges=tuple(ranges),
            default_limits={row.identifier: row.limit for row in self.resources if row.limit},
            claim_template=self.claim_template,
            node_selector={} if is_queued else {row.key: row.value for row in self.selectors},
            tolerations=() if is_queued else tuple(map(_toleration, self.tolerations)),
            queue=self.queue if is_queued else None,
            priority_class=self.priority if is_queued else None,
        )

    def errors(self, findings: list[Finding]) -> Errors:
        """What only the form can know, and then the engine's findings, each at its field."""
        errors = self._own_errors()
        answered = {*errors, *(field.rpartition("-")[0] for field in errors)} - {WHOLE_FORM}
        for finding in findings:
            if (field := self._field_of(finding)) not in answered:
                errors.add(field, finding.for_console)
        return errors

    def _own_errors(self) -> Errors:
        errors = Errors()
        if not (self.name or self.display_name):
            errors.add("display_name", "Give the profile a name.")
        elif not syntax.is_object_name(self.resource_name):
            errors.add("name", "Use lowercase letters, digits and hyphens, with a letter or digit first and last.")
        for index, resource in enumerate(self.resources):
            for column in ("identifier", "minimum", "default"):
                if not getattr(resource, column):
                    errors.add(f"resource-{index}-{column}", f"Fill in the {column}.")
        if self.placement == "queue":
            if not self.queue:
                errors.add("queue", "Name the local queue.")
            return errors
        for index, selector in enumerate(self.selectors):
            if any(earlier.key == selector.key for earlier in self.selectors[:index]):
                errors.add(f"selector-{index}-key", f"{quoted(selector.key)} is selected twice. Keep one row.")
        for index, toleration in enumerate(self.tolerations):
            if toleration.seconds and whole_number(toleration.seconds) is None:
                errors.add(f"toleration-{index}-seconds", "Give whole seconds, or leave this empty.")
        return errors

    def _field_of(self, finding: Finding) -> str:
        match finding.path:
            case ("spec", "identifiers", int(index), str(field)) if field in _RESOURCE_COLUMNS:
                return f"resource-{index}-{_RESOURCE_COLUMNS[field]}"
            case ("spec", "identifiers", int(index), *_):
                return f"resource-{index}"
            case ("spec", "scheduling", "node", "nodeSelector", key):
                index = next((index for index, row in enumerate(self.selectors) if row.key == key), 0)
                return f"selector-{index}-{'value' if syntax.is_label_key(str(key)) else 'key'}"
            case ("spec", "scheduling", "node", "tolerations", int(index), field):
                return f"toleration-{index}-{'seconds' if field == 'tolerationSeconds' else field}"
            case ("spec", "scheduling", "kueue", "priorityClass"):
                return "priority"
            case ("spec", "scheduling", "kueue", *_):
                return "queue"
            case ("spec", "dra", *_):
                return "claim_template"
            case ("metadata", "annotations", names.DISPLAY_NAME):
                return "display_name"
            case ("metadata", "annotations", names.DESCRIPTION):
                return "description"
            case ("metadata", "annotations", str(key)) if key in READERS:
                return READERS[key][0]
            case ("metadata", "name" | "namespace" as field):
                return "display_name" if field == "name" and not (self.name or self.display_name) else str(field)
        if finding.path == DEFAULT_LIMITS_PATH:
            for index, row in enumerate(self.resources):
                if row.limit and row.identifier == finding.resource:
                    return f"resource-{index}-limit"
        return WHOLE_FORM


def _values_in(written: Json) -> dict[str, object]:
    """Each thing that a person can set, under the words that name it."""
    form = ProfileForm.showing(written)
    single = {
        "the name": form.display_name,
        "the description": form.description,
        "whether it is enabled": form.enabled,
        "what it is visible for": form.visibility,
        "the resource claim template": form.claim_template,
        "the placement": form.placement,
        "the local queue": form.queue or None,
        "the workload priority": form.priority or None,
    }
    values: dict[str, object] = {field_title(field): text for field, text in form.annotations.items()} | single
    for row in form.resources:
        values |= {f"the {column} of {row.identifier}": cell for column, cell in asdict(row).items()}
    values |= {f"the node selector {row.key}": row.value for row in form.selectors}
    for key in {row.key for row in form.tolerations}:
        of_key = {_toleration(row).identity for row in form.tolerations if row.key == key}
        values[f"the toleration of {key or 'every taint'}"] = of_key
    return values


def _subject_of(problem: Finding, manifest: Json) -> str:
    resource = text_at(manifest, *problem.path[:3], "identifier") or problem.resource
    return f"the amounts of {resource}" if resource else "the amounts for each accelerator"


def _new_toleration() -> TolerationRow:
    return TolerationRow(operator="Exists", effect="NoSchedule")


def _accelerator_row(identifier: str) -> ResourceRow:
    is_gpu = identifier.endswith("/gpu") or identifier.startswith(f"{syntax.DEVICE_CLASS_PREFIX}gpu.")
    return ResourceRow(identifier, "GPU" if is_gpu else "", ACCELERATOR, "1", "1", "1")


def _toleration(row: TolerationRow) -> Toleration:
    return Toleration(row.key, row.operator, row.value, row.effect, whole_number(row.seconds))
