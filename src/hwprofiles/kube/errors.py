"""What can go wrong between us and the API server, in our own types."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from hwprofiles.model.errors import HwpError, RefusedError
from hwprofiles.model.objects import list_at, text_at

T = TypeVar("T")

_ATTEMPTS = 20
# The API server's own words, which it puts before a webhook's message.
_DENIED_BY_US = re.compile(r'admission webhook "[^"]*hwprofiles\.dev" denied the request: ')


class ConfigError(HwpError):
    """The kubeconfig or its credentials cannot be used."""


class UnreachableError(HwpError):
    """No answer from the cluster, or none that we could use. Trying again later may work."""


class ApiError(RefusedError):
    """The API server's own refusal, in its words."""

    def __init__(self, status: int, message: str, reason: str = "", causes: Sequence[str] = (), name: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.reason = reason
        self.causes = causes
        self.name = name
        """The object that it is about. Empty where the API server does not serve the path at all."""


class UnauthorizedError(ApiError):
    exit_status = 2


class ForbiddenError(ApiError):
    pass


class NotFoundError(ApiError):
    """The object, its namespace, or its whole kind."""


class NotInstalledError(NotFoundError):
    """The cluster does not serve this kind."""

    exit_status = 2


class ConflictError(ApiError):
    """Someone else wrote first: the object has changed, or exists already."""


class ExpiredError(ApiError):
    """The resource version of a watch or of a page is too old. List again."""


def error_for(status: int, message: str, body: object = None) -> HwpError:
    """`body` is the API server's Status, if it sent one."""
    reason = text_at(body, "reason")
    if status in (429, 502, 503, 504):
        return UnreachableError(f"The cluster is not ready to answer ({status}): {message} Try again shortly.")
    if status == 401:
        return UnauthorizedError(status, "The cluster does not accept your credentials. Sign in again.", reason)
    causes = [text_at(cause, "message") for cause in list_at(body, "details", "causes")]
    kinds = {403: ForbiddenError, 404: NotFoundError, 409: ConflictError, 410: ExpiredError}
    return kinds.get(status, ApiError)(status, message, reason, causes, text_at(body, "details", "name"))


def retry_on_conflict(attempt: Callable[[], T], giving_up: HwpError) -> T:
    """`attempt` reads and then writes. Controllers write the status of the same objects, so conflicts are usual."""
    for _ in range(_ATTEMPTS):
        with suppress(ConflictError):
            return attempt()
    raise giving_up


def without_webhook_prefix(error: Exception) -> str:
    """The reason alone, where the API server passes on a denial by one of our webhooks."""
    text, is_ours = _DENIED_BY_US.subn("", str(error))
    return error.causes[0] if is_ours and isinstance(error, ApiError) and len(error.causes) == 1 else text
