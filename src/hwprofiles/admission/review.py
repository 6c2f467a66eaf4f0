"""AdmissionReview, as the API server sends it and wants it back."""

import base64
import re
from http import HTTPStatus
from itertools import accumulate

import msgspec
from msgspec import Struct

from hwprofiles.engine.admission.request import Decision, Request
from hwprofiles.model.finding import errors_in
from hwprofiles.model.objects import Json, json_patch, namespace_of
from hwprofiles.model.text import printable

LARGEST_REVIEW = 8 * 2**20  # The API server takes 3 MiB, and an update brings the object twice.
DEEPEST_REVIEW = 256  # Files may nest 200 levels, and the review and `managedFields` wrap a few more around them.

_CHUNK = 2**16
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")  # Read as signed bytes: one level in, one level out.
_NO_STRUCTURE = bytes(byte for byte in range(256) if byte not in b'"[]{}')
_UID = re.compile(rb'"request"\s*:\s*\{\s*"uid"\s*:\s*"([\w-]{1,64})"')
_ENVELOPE = 512


class GroupVersionKind(Struct):
    kind: str
    group: str = ""


class UserInfo(Struct):
    username: str = ""


class ReviewRequest(Struct, rename="camel"):
    uid: str
    kind: GroupVersionKind
    operation: str
    namespace: str = ""
    name: str = ""
    user_info: UserInfo = msgspec.field(default_factory=UserInfo)
    object: Json | None = None
    old_object: Json | None = None
    dry_run: bool = False

    def for_engine(self) -> Request:
        manifest = self.object or {}
        return Request(manifest, self.namespace or namespace_of(manifest), self.old_object, self.user_info.username)


class _Review(Struct):
    request: ReviewRequest


_decoder = msgspec.json.Decoder(_Review)


def is_too_deep(body: bytes) -> bool:
    """Checked before anything is decoded. It takes microseconds, because it never walks the bytes in Python."""
    if body.count(b"{") + body.count(b"[") <= DEEPEST_REVIEW:
        return False
    if b"\\" in body:
        body = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    # Two quotes in a row change nothing about which brackets stand inside a string.
    skeleton = body.translate(_STEPS, _NO_STRUCTURE).replace(b'""', b"")
    depth, in_string = 0, False
    for start in range(0, len(skeleton), _CHUNK):
        pieces = skeleton[start : start + _CHUNK].split(b'"')
        steps = memoryview(b"".join(pieces[in_string::2])).cast("b")
        depths = list(accumulate(steps, initial=depth))
        if max(depths) > DEEPEST_REVIEW:
            return True
        depth, in_string = depths[-1], in_string ^ (len(pieces) % 2 == 0)
    return False


def uid_of(body: bytes) -> str:
    """The API server puts it first, so a review that is never decoded can still be answered. Empty if it is absent."""
    match = _UID.search(body, endpos=_ENVELOPE)
    return match[1].decode() if match else ""


def decode(body: bytes) -> ReviewRequest:
    """Raises `ValueError` with a sentence for whoever sent it."""
    try:
        return _decoder.decode(body).request
    except (msgspec.DecodeError, UnicodeError) as error:
        raise ValueError(f"This is not an admission.k8s.io/v1 AdmissionReview with a request: {error}.") from error


def encode(request: ReviewRequest, decision: Decision) -> bytes:
    response: Json = {"uid": request.uid, "allowed": decision.allowed}
    if not decision.allowed:
        response["status"] = {"code": HTTPStatus.FORBIDDEN, "reason": "Forbidden", "message": decision.refusal}
        # The API server passes these on, so clients need not take the message apart.
        causes = [{"reason": each.code, "message": each.message} for each in errors_in(decision.findings)]
        response["status"]["details"] = {"causes": causes}
    elif request.object is not None and (patch := json_patch(request.object, decision.manifest)):
        response["patchType"] = "JSONPatch"
        response["patch"] = base64.b64encode(msgspec.json.encode(patch)).decode()
    if warnings := decision.warnings:
        response["warnings"] = [printable(message) for message in warnings]
    if audit := _audit_annotations(decision):
        response["auditAnnotations"] = audit
    return msgspec.json.encode({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})


def _audit_annotations(decision: Decision) -> dict[str, str]:
    values = {
        "profiles": {profile.key for _, profile in decision.injected},
        "findings": {finding.code for finding in decision.findings},
    }
    return {key: ",".join(sorted(found)) for key, found in values.items() if found}
