"""Images and serving runtimes, which may recommend accelerators: our RuntimeImage, and other projects' kinds."""

import json
import re
from typing import Annotated, ClassVar, Self

from msgspec import Struct

from hwprofiles.model.api import ApiKind, At, Stored
from hwprofiles.model.finding import FieldPath
from hwprofiles.model.objects import (
    Json,
    dig,
    json_or_none,
    list_at,
    map_at,
    name_of,
    strings_at,
    text_at,
    texts_at,
)
from hwprofiles.model.profile import MODEL_SERVING, WORKBENCH

RECOMMENDED_ACCELERATORS = "opendatahub.io/recommended-accelerators"

_ANNOTATION_PATH = ("metadata", "annotations", RECOMMENDED_ACCELERATORS)
_SERVING = "serving.kserve.io"
# The grammar that container runtimes parse a reference with.
_PATH_PART = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_REFERENCE = re.compile(
    r"(?:(?:[A-Za-z0-9][-A-Za-z0-9.]*|\[[0-9A-Fa-f:]+\])(?::[0-9]+)?/)?"
    rf"{_PATH_PART}(?:/{_PATH_PART})*(?::\w[\w.-]{{0,127}})?(?:@[a-z0-9]+:[0-9a-f]{{32,}})?",
    re.ASCII,
)


class Runtime(Stored, frozen=True, kw_only=True):
    """What the kinds below have in common."""

    tags_path: ClassVar[FieldPath] = _ANNOTATION_PATH
    """Where the object keeps its recommended accelerators."""

    display_name: str = ""
    description: str = ""
    purpose: str = ""
    """Empty for an ImageStream or Template that is neither a workbench nor a model server."""
    images: tuple[str, ...] = ()
    recommended_accelerators: tuple[str, ...] = ()
    runtime_name: str = ""
    """The name by which an InferenceService asks for it."""
    is_disabled: bool = False
    model_formats: tuple[str, ...] = ()

    @classmethod
    def tags_value(cls, tags: tuple[str, ...]) -> object:
        return json.dumps(tags, separators=(",", ":"))


class EnvironmentVariable(Struct, frozen=True):
    name: str
    value: str = ""


class RuntimeImage(Runtime, frozen=True, kw_only=True):
    api: ClassVar[ApiKind] = ApiKind("hwprofiles.dev", ("v1",), "RuntimeImage", "runtimeimages")
    tags_path: ClassVar[FieldPath] = ("spec", "recommendedAccelerators")

    port: int | None = None
    command: Annotated[tuple[str, ...], At("spec", "command")] = ()
    args: Annotated[tuple[str, ...], At("spec", "args")] = ()
    env: tuple[EnvironmentVariable, ...] = ()

    @property
    def image(self) -> str:
        return self.images[0]

    @classmethod
    def from_wire(cls, raw: Json) -> Self:
        spec = map_at(raw, "spec")
        port = spec.get("port")
        return cls.read(
            raw,
            display_name=text_at(spec, "displayName") or name_of(raw),
            description=text_at(spec, "description"),
            purpose=text_at(spec, "purpose"),
            images=(text_at(spec, "image"),),
            recommended_accelerators=texts_at(raw, *cls.tags_path),
            port=port if isinstance(port, int) else None,
            env=tuple(
                EnvironmentVariable(text_at(item, "name"), text_at(item, "value")) for item in list_at(spec, "env")
            ),
        )

    @classmethod
    def tags_value(cls, tags: tuple[str, ...]) -> object:
        return list(tags)


class MultiNode(Struct, frozen=True):
    """Of a runtime that has a `workerSpec`."""

    backend: str
    tensor_parallel_size: int
    auto_selected_formats: tuple[str, ...]

    @classmethod
    def of_spec(cls, spec: Json) -> Self:
        size, formats = dig(spec, "workerSpec", "tensorParallelSize"), list_at(spec, "supportedModelFormats")
        return cls(
            text_at(spec, "annotations", "multinode/executor-backend"),
            size if isinstance(size, int) else 1,
            texts_at([dig(each, "name") for each in formats if dig(each, "autoSelect")]),
        )


class ServingRuntime(Runtime, frozen=True, kw_only=True):
    api: ClassVar[ApiKind] = ApiKind(_SERVING, ("v1alpha1",), "ServingRuntime", "servingruntimes")

    multi_node: MultiNode | None = None

    @classmethod
    def from_wire(cls, raw: Json) -> Self:
        runtime = cls._runtime_in(raw)
        annotations = strings_at(runtime, "metadata", "annotations")
        return cls.read(
            raw,
            display_name=annotations.get("openshift.io/display-name") or name_of(raw),
            description=text_at(raw, "metadata", "annotations", "description"),
            purpose=MODEL_SERVING if runtime else "",
            images=texts_at([dig(runtime, "spec", "containers", 0, "image")]),
            recommended_accelerators=read_tags(annotations.get(RECOMMENDED_ACCELERATORS, "")) or (),
            runtime_name=name_of(runtime),
            is_disabled=dig(runtime, "spec", "disabled") is True,
            model_formats=texts_at([dig(each, "name") for each in list_at(runtime, "spec", "supportedModelFormats")]),
            multi_node=None if dig(runtime, "spec", "workerSpec") is None else MultiNode.of_spec(runtime["spec"]),
        )

    @staticmethod
    def _runtime_in(raw: Json) -> Json:
        return raw


class ClusterServingRuntime(ServingRuntime, frozen=True, kw_only=True):
    api: ClassVar[ApiKind] = ApiKind(_SERVING, ("v1alpha1",), "ClusterServingRuntime", "clusterservingruntimes", False)


class RuntimeTemplate(ServingRuntime, frozen=True, kw_only=True):
    """OpenShift AI offers a runtime as the first object of a Template."""

    api: ClassVar[ApiKind] = ApiKind("template.openshift.io", ("v1",), "Template", "templates")
    tags_path: ClassVar[FieldPath] = ("objects", 0, *_ANNOTATION_PATH)

    @staticmethod
    def _runtime_in(raw: Json) -> Json:
        first = map_at(raw, "objects", 0)
        return first if first.get("kind") == "ServingRuntime" else {}


class ImageStream(Runtime, frozen=True, kw_only=True):
    api: ClassVar[ApiKind] = ApiKind("image.openshift.io", ("v1",), "ImageStream", "imagestreams")

    @classmethod
    def from_wire(cls, raw: Json) -> Self:
        annotations = strings_at(raw, "metadata", "annotations")
        is_workbench = dig(raw, "metadata", "labels", "opendatahub.io/notebook-image") == "true"
        return cls.read(
            raw,
            display_name=annotations.get("opendatahub.io/notebook-image-name") or name_of(raw),
            description=annotations.get("opendatahub.io/notebook-image-desc", ""),
            purpose=WORKBENCH if is_workbench else "",
            images=texts_at([dig(tag, "from", "name") for tag in list_at(raw, "spec", "tags")]),
            recommended_accelerators=read_tags(annotations.get(RECOMMENDED_ACCELERATORS, "")) or (),
        )


RUNTIME_KINDS: tuple[type[Runtime], ...] = (
    RuntimeImage,
    ServingRuntime,
    ClusterServingRuntime,
    RuntimeTemplate,
    ImageStream,
)


def is_image_reference(text: str) -> bool:
    return _REFERENCE.fullmatch(text) is not None


def read_tags(annotation: str) -> tuple[str, ...] | None:
    """None for anything but a JSON array, which Open Data Hub counts as empty."""
    tags = json_or_none(annotation)
    return texts_at(tags) if isinstance(tags, list) else None
