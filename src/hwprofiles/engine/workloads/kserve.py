"""What decides how many GPUs KServe gives each pod of a predictor that has a `workerSpec`."""

from typing import NamedTuple, Self

from hwprofiles.model.images import ClusterServingRuntime, ServingRuntime
from hwprofiles.model.objects import Json, dig, text_at
from hwprofiles.model.snapshot import Snapshot

# KServe moves any of these into `model`, over what stands there, so they come first.
MODEL_FIELDS = (
    *("sklearn", "xgboost", "tensorflow", "pytorch", "triton", "onnx", "huggingface", "pmml", "lightgbm", "paddle"),
    "model",
)
RUNTIME_MODELS = (ServingRuntime, ClusterServingRuntime)


class MultiNodeModel(NamedTuple):
    runtime: str
    """Empty where KServe picks one by the format."""
    model_format: str
    tensor_parallel_size: int | None

    @classmethod
    def of(cls, predictor: Json) -> Self:
        field = next((field for field in MODEL_FIELDS if predictor.get(field) is not None), "model")
        size = dig(predictor, "workerSpec", "tensorParallelSize")
        model_format = text_at(predictor, field, "modelFormat", "name") if field == "model" else field
        return cls(text_at(predictor, field, "runtime"), model_format, size if isinstance(size, int) else None)

    def runtimes(self, project: str, snapshot: Snapshot) -> list[ServingRuntime]:
        """The one that it names, or all that KServe may pick from. The project's own come before the cluster's."""
        if self.runtime:
            own_runtime = snapshot.get(ServingRuntime, self.runtime, project)
            named = own_runtime or snapshot.get(ClusterServingRuntime, self.runtime)
            return [named] if named else []
        own = list(filter(self._may_pick, snapshot.all(ServingRuntime, project)))
        return own or list(filter(self._may_pick, snapshot.all(ClusterServingRuntime)))

    def _may_pick(self, runtime: ServingRuntime) -> bool:
        formats = runtime.multi_node.auto_selected_formats if runtime.multi_node else ()
        return self.model_format in formats and not runtime.is_disabled
