"""A UsageRecord: what a share of the projects held during one day, or during the older days of one month.

This is a stored format. Later versions must read every earlier one; unknown fields are ignored.
"""

import base64
import gzip
import re
import zlib
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta
from enum import StrEnum
from typing import ClassVar, NamedTuple, Self

import msgspec
from msgspec import Struct

from hwprofiles.model.api import ApiKind, Stored
from hwprofiles.model.errors import HwpError
from hwprofiles.model.objects import Json, map_at, name_of, text_at
from hwprofiles.model.text import quoted
from hwprofiles.model.times import day_of, moment, rfc3339, start_of

USAGE_RECORD = ApiKind("hwprofiles.dev", ("v1",), "UsageRecord", "usagerecords", False)
FORMAT_VERSION = 1
RECORD_LABEL = "hwprofiles.dev/usage-record"
"""Repeats the name, since only a label selector can ask for several objects at once."""
SHARDS = range(4)
DEMAND_SHARD = 0
"""Its records also have the whole cluster's demand."""
HOUR_SECONDS = 60 * 60
DAY_SECONDS = 24 * HOUR_SECONDS

_NAME = re.compile(r"([0-9]{4}-[0-9]{2}(?:-[0-9]{2})?)\.([0-3])")
_MOST_UNPACKED_BYTES = 64 * 2**20


class Span(NamedTuple):
    """In seconds since 1970. It includes its start, and not its end."""

    start: int
    end: int

    def within(self, other: "Span") -> "Span | None":
        shared = Span(max(self.start, other.start), min(self.end, other.end))
        return shared if shared.start < shared.end else None

    def as_json(self) -> Json:
        return {"from": rfc3339(self.start), "to": rfc3339(self.end)}


def joined(spans: Iterable[Span]) -> list[Span]:
    """In order, with those that touch or overlap as one."""
    result: list[Span] = []
    for span in sorted(spans):
        if result and span.start <= result[-1].end:
            result[-1] = Span(result[-1].start, max(result[-1].end, span.end))
        else:
            result.append(span)
    return result


def missing(spans: Iterable[Span], whole: Span) -> list[Span]:
    """The parts of the whole that none of the spans covers."""
    covered = joined(spans)
    starts, ends = [whole.start, *(span.end for span in covered)], [*(span.start for span in covered), whole.end]
    return [hole for start, end in zip(starts, ends, strict=True) if (hole := Span(start, end).within(whole))]


class Account(NamedTuple):
    """What a `UsageRow` is kept apart by."""

    project: str
    project_uid: str
    profile: str
    person: str
    is_person_verified: bool
    model: str
    resource: str
    labels: str = ""


class UsageRow(Struct, array_like=True, gc=False):
    """Stored as an array in this order, so new fields go at the end, with defaults. An empty text means none."""

    project: str
    project_uid: str
    profile: str
    person: str
    is_person_verified: bool
    model: str
    resource: str
    accelerator_seconds: float
    pod_seconds: float
    cost: float
    is_detailed: bool = False
    """Release 0.2.0 wrote only the fields above. In its rows, those below are unknown."""
    labels: str = ""
    """Those of the project's that Settings list, as `key=value,key=value`."""
    gpu_seconds: float = 0
    """Of whole cards, like the measured and busy ones."""
    unpriced_seconds: float = 0
    measured_seconds: float = 0
    busy_seconds: float = 0

    @classmethod
    def of(cls, account: Account, accelerator_seconds: float, pod_seconds: float, cost: float, *details: float) -> Self:
        return cls(*account[:-1], accelerator_seconds, pod_seconds, cost, True, account.labels, *details)

    def add(self, other: "UsageRow") -> None:
        self.accelerator_seconds += other.accelerator_seconds
        self.pod_seconds += other.pod_seconds
        self.cost += other.cost
        self.gpu_seconds += other.gpu_seconds
        self.unpriced_seconds += other.unpriced_seconds
        self.measured_seconds += other.measured_seconds
        self.busy_seconds += other.busy_seconds


class Measure(StrEnum):
    AVAILABLE = "available"
    WAITING_FOR_QUOTA = "waitingForQuota"
    WAITING_FOR_HARDWARE = "waitingForHardware"


class Demand(NamedTuple):
    measure: str
    """A `Measure`, or one that a later version has added."""
    model: str
    resource: str


class RecordName(NamedTuple):
    period: str
    """`2026-03-14`, or `2026-03`."""
    shard: int

    @classmethod
    def parse(cls, name: str) -> Self | None:
        match = _NAME.fullmatch(name)
        return cls(match[1], int(match[2])) if match and moment(f"{match[1]}-01"[:10]) else None

    @property
    def is_month(self) -> bool:
        return self.period.count("-") == 1

    @property
    def month(self) -> "RecordName":
        return RecordName(self.period[:7], self.shard)

    @property
    def span(self) -> Span:
        start = start_of(date.fromisoformat(f"{self.period}-01"[:10]))
        if not self.is_month:
            return Span(start, start + DAY_SECONDS)
        return Span(start, start_of((day_of(start) + timedelta(days=31)).replace(day=1)))

    def __str__(self) -> str:
        return f"{self.period}.{self.shard}"


class _Observed(Struct):
    start: datetime = msgspec.field(name="from")
    to: datetime


class _StoredDemand(Struct, rename="camel"):
    measure: str
    model: str
    resource: str
    gpu_seconds: float


class _RecordSpec(Struct):
    observed: list[_Observed] = []
    rows: bytes = b""
    demand: list[_StoredDemand] = []


class UsageRecord(Stored, frozen=True, kw_only=True):
    api: ClassVar[ApiKind] = USAGE_RECORD

    resource_version: str = ""
    observed: tuple[Span, ...] = ()
    """The time that its rows account for, in order."""
    packed: bytes = b""
    demand: dict[Demand, float] = {}
    """In seconds of whole cards."""

    @classmethod
    def from_wire(cls, raw: Json) -> Self:
        name, spec = name_of(raw), map_at(raw, "spec")
        if spec.get("version") != FORMAT_VERSION:
            raise HwpError(
                f"UsageRecord {quoted(name)} has the format version {quoted(spec.get('version'))}, and this "
                f"hwprofiles reads version {FORMAT_VERSION}. Use the release that wrote it."
            )
        if (parsed := RecordName.parse(name)) is None:
            raise _damaged(name, "its name is no day or month")
        try:
            read = msgspec.convert(spec, _RecordSpec)
        except msgspec.ValidationError as error:
            raise _damaged(name, error) from error
        spans = (Span(_seconds(each.start), _seconds(each.to)).within(parsed.span) for each in read.observed)
        return cls(
            name=name,
            resource_version=text_at(raw, "metadata", "resourceVersion"),
            observed=tuple(sorted(filter(None, spans))),
            packed=read.rows,
            demand={Demand(each.measure, each.model, each.resource): each.gpu_seconds for each in read.demand},
        )

    def to_wire(self) -> Json:
        version = {"resourceVersion": self.resource_version} if self.resource_version else {}
        demand = [_StoredDemand(*key, seconds) for key, seconds in sorted(self.demand.items())]
        spec = {
            "version": FORMAT_VERSION,
            "observed": [span.as_json() for span in self.observed],
            "rows": base64.b64encode(self.packed).decode(),
            **({"demand": msgspec.to_builtins(demand)} if demand else {}),
        }
        metadata = {"name": self.name, "labels": {RECORD_LABEL: self.name}, **version}
        return USAGE_RECORD.manifest("", metadata=metadata, spec=spec)

    @property
    def identity(self) -> RecordName:
        period, _, shard = self.name.partition(".")
        return RecordName(period, int(shard))

    @property
    def counted_until(self) -> int:
        return self.observed[-1].end if self.observed else self.identity.span.start

    def rows(self) -> list[UsageRow]:
        if not self.packed:
            return []
        try:
            return _decoder.decode(zlib.decompressobj(wbits=31).decompress(self.packed, _MOST_UNPACKED_BYTES))
        except (zlib.error, msgspec.DecodeError, UnicodeError) as error:
            raise _damaged(self.name, error) from error


_decoder = msgspec.json.Decoder(list[UsageRow])


def packed(rows: list[UsageRow]) -> bytes:
    return gzip.compress(msgspec.json.encode(rows), compresslevel=6, mtime=0)


def shard_of(project: str) -> int:
    return zlib.crc32(project.encode()) % len(SHARDS)


def _seconds(time: datetime) -> int:
    return int(time.replace(tzinfo=time.tzinfo or UTC).timestamp())


def _damaged(name: str, cause: object) -> HwpError:
    return HwpError(
        f"UsageRecord {quoted(name)} cannot be read: {cause}. Restore it from a backup, or delete it to lose its time."
    )
