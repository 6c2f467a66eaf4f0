"""The person behind one request, and a client that acts as them and asks the API server nothing twice."""

from functools import cache, cached_property
from typing import Any

from hwprofiles.kube.client import Client
from hwprofiles.kube.errors import ApiError, NotFoundError
from hwprofiles.model.api import HARDWARE_PROFILE, NODE, POD, ApiKind
from hwprofiles.model.objects import list_at, text_at
from hwprofiles.model.settings import Settings
from hwprofiles.operations.snapshot import from_cluster


class CachingClient(Client):
    """It always keeps what discovery says. One list of the API groups answers for every kind that is not installed."""

    def __init__(self, client: Client) -> None:
        vars(self).update(vars(client))
        self.keeps_objects = False
        """Set only for a request that writes nothing, and waits for nothing."""
        self._answers: dict[str, Any] = {}

    def request(self, method: str, path: str, **options: Any) -> Any:
        root, *steps = path.strip("/").split("/")
        if method != "GET":
            return super().request(method, path, **options)
        if root == "apis" and steps:
            groups = list_at(self.request("GET", "/apis"), "groups")
            group = next((each for each in groups if text_at(each, "name") == steps[0]), None)
            if group is None:
                raise NotFoundError(404, f"The cluster does not serve {steps[0]}.")
            if len(steps) == 1:
                return group
        is_discovery = len(steps) <= (2 if root == "apis" else 1)
        if not (is_discovery or self.keeps_objects):
            return super().request(method, path, **options)

        key = repr((path, options))
        if key not in self._answers:
            try:
                self._answers[key] = super().request(method, path, **options)
            except ApiError as error:
                self._answers[key] = error
        if isinstance(answer := self._answers[key], ApiError):
            raise answer
        return answer


class Viewer:
    """Its client acts as that person, so Kubernetes decides what they may do. Answers last for the request."""

    def __init__(self, client: Client, name: str, groups: tuple[str, ...] = ()) -> None:
        self.name = name
        self.groups = groups
        self.warnings: list[str] = []
        """What the API server and admission have warned of during this request."""
        self.client = CachingClient(client.reporting_warnings(self.warnings.append))
        self._is_allowed = cache(self.client.can)

    def can(self, verb: str, api: ApiKind, namespace: str = "") -> bool:
        """Checks all namespaces first, so that an admin's pages need no access review for each row."""
        return self._is_allowed(verb, api, "") or bool(namespace and self._is_allowed(verb, api, namespace))

    def may_enter(self, project: str) -> bool:
        return self.can("list", POD, project)

    @property
    def sees_nodes(self) -> bool:
        """Node labels and taints can name other projects, so only those who may read them are shown them."""
        return self.can("list", NODE)

    @cached_property
    def settings(self) -> Settings:
        return from_cluster(self.client, ()).settings

    @cached_property
    def is_admin(self) -> bool:
        return any(self.can("create", HARDWARE_PROFILE, namespace) for namespace in self.settings.global_namespaces)
