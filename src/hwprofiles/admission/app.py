"""The admission server's HTTP. Bare ASGI, because it sits in the write path and has few routes."""

import logging
import time
from functools import cache
from http import HTTPStatus

import msgspec
from prometheus_client import Counter, Histogram
from starlette.types import Receive, Scope, Send

from hwprofiles.admission import review
from hwprofiles.admission.events import ProfileEvents
from hwprofiles.admission.quota_gate import QuotaGate
from hwprofiles.admission.review import DEEPEST_REVIEW, LARGEST_REVIEW, is_too_deep, uid_of
from hwprofiles.admission.reviewer import Reviewer
from hwprofiles.engine.admission.codes import Code
from hwprofiles.engine.admission.request import Decision
from hwprofiles.engine.webhooks.configuration import GATE_PATH, GATED_PATH, MUTATE_PATH, SWITCH_PATH, VALIDATE_PATH
from hwprofiles.model.finding import Finding

log = logging.getLogger(__name__)

_TOO_DEEP = f"is nested too deeply to be read: more than {DEEPEST_REVIEW} levels. Flatten it."

_DECISIONS = Counter("hwprofiles_admission_decisions", "Reviews answered.", ["webhook", "kind", "outcome"])
_FINDINGS = Counter("hwprofiles_admission_findings", "Causes of refusals and warnings.", ["code", "severity"])
_LATENCY = Histogram(
    "hwprofiles_admission_duration_seconds",
    "Time from a review's arrival to its answer.",
    ["webhook"],
    buckets=(0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5),
)
_FAILURES = Counter("hwprofiles_admission_failures", "Reviews refused because of a bug in hwprofiles.")


class _BadRequestError(Exception):
    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


class AdmissionApp:
    def __init__(self, reviewer: Reviewer, gate: QuotaGate, events: ProfileEvents) -> None:
        self.is_shutting_down = False
        self._events = events
        self._reviewer = reviewer
        self._routes = {
            MUTATE_PATH: reviewer.mutate,
            SWITCH_PATH: reviewer.switch,
            VALIDATE_PATH: reviewer.validate,
            GATE_PATH: gate.mutate,
            GATED_PATH: gate.validate,
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            status, content_type, body = HTTPStatus.OK, b"application/json", await self._answer(scope, receive)
        except _BadRequestError as error:
            log.warning("bad request", extra={"status": error.status.value})
            status, content_type, body = error.status, b"text/plain; charset=utf-8", f"{error}\n".encode()
        headers = [(b"content-type", content_type), (b"content-length", b"%d" % len(body))]
        if self.is_shutting_down:
            # A Service cannot move an open connection, so the API server must be told to make a new one.
            headers.append((b"connection", b"close"))
        await send({"type": "http.response.start", "status": int(status), "headers": headers})
        await send({"type": "http.response.body", "body": body})

    async def _answer(self, scope: Scope, receive: Receive) -> bytes:
        started, path = time.perf_counter(), scope["path"]
        if path not in self._routes or scope["method"] != "POST":
            status = HTTPStatus.METHOD_NOT_ALLOWED if path in self._routes else HTTPStatus.NOT_FOUND
            raise _BadRequestError(status, f"POST an AdmissionReview to {MUTATE_PATH} or {VALIDATE_PATH}.")
        body = await _read_body(scope, receive)
        if is_too_deep(body):
            return _refuse_as_too_deep(path, uid_of(body))
        try:
            request = review.decode(body)
        except ValueError as error:
            raise _BadRequestError(HTTPStatus.BAD_REQUEST, str(error)) from error

        try:
            decision = await self._routes[path](request)
            answer = review.encode(request, decision)
        except Exception as error:
            # One failed review must not look like an outage, and must not be admitted without validation.
            decision = _failure(request, error)
            answer = review.encode(request, decision)
        # Anyone who can reach the port can make kinds up, and each would be a time series for ever.
        kind = request.kind.kind if self._reviewer.knows(request.kind) else "other"
        _observe(path.removeprefix("/"), kind, request, decision, time.perf_counter() - started)
        self._events.note(request, decision)
        return answer


async def _read_body(scope: Scope, receive: Receive) -> bytes:
    declared = int(dict(scope["headers"]).get(b"content-length", 0))
    chunks: list[bytes] = []
    size = 0
    while max(declared, size) <= LARGEST_REVIEW:
        message = await receive()
        chunks.append(message.get("body", b""))
        size += len(chunks[-1])
        if not message.get("more_body") and size <= LARGEST_REVIEW:
            return b"".join(chunks)
    limit = f"This review is larger than {LARGEST_REVIEW // 2**20} MiB, which no Kubernetes object is."
    raise _BadRequestError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, limit)


def _refuse_as_too_deep(path: str, uid: str) -> bytes:
    """A custom resource without a schema can be this deep, and its author should read why it is refused."""
    if not uid:
        raise _BadRequestError(HTTPStatus.BAD_REQUEST, f"This review {_TOO_DEEP}")
    _DECISIONS.labels(path.removeprefix("/"), "other", "refused").inc()
    log.info("refused", extra={"codes": [Code.MALFORMED], "uid": uid})
    status = {"code": HTTPStatus.FORBIDDEN, "reason": "Forbidden", "message": f"This object {_TOO_DEEP}"}
    response = {"uid": uid, "allowed": False, "status": status}
    return msgspec.json.encode({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})


def _failure(request: review.ReviewRequest, error: Exception) -> Decision:
    if isinstance(error, RecursionError):
        message = "it is nested too deeply to be read. Flatten it."
    else:
        _FAILURES.inc()
        log.error("review failed", extra={"uid": request.uid, "kind": request.kind.kind}, exc_info=error)
        message = f"hwprofiles failed on it. Try again, and report the admission server's log for {request.uid}."
    subject = {"kind": request.kind.kind, "metadata": {"name": request.name}}
    return Decision(subject, (Finding(Code.MALFORMED, message),))


@cache
def _series(webhook: str, kind: str, outcome: str) -> tuple[Counter, Histogram]:
    return _DECISIONS.labels(webhook, kind, outcome), _LATENCY.labels(webhook)


def _observe(webhook: str, kind: str, request: review.ReviewRequest, decision: Decision, seconds: float) -> None:
    outcome = "refused" if not decision.allowed else "warned" if decision.findings else "admitted"
    decisions, latency = _series(webhook, kind, outcome)
    decisions.inc()
    latency.observe(seconds)
    if decision.findings:
        for finding in decision.findings:
            _FINDINGS.labels(finding.code, finding.severity).inc()
        # Codes only: a message can quote the workload.
        details = {"kind": request.kind.kind, "namespace": request.namespace, "object": request.name}
        codes = sorted({finding.code for finding in decision.findings})
        log.info(outcome, extra={**details, "user": request.user_info.username, "codes": codes, "uid": request.uid})
