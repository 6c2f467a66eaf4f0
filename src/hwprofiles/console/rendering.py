"""The templates, and the helpers that they may call."""

import hashlib
import json
import secrets
from collections import Counter
from datetime import UTC, datetime, timedelta
from functools import cache, partial
from pathlib import Path

import jinja2

from hwprofiles.console import wording
from hwprofiles.engine.gpu_clusters.quota import occupied_in_words
from hwprofiles.engine.launch.workbench import VOLUME_CLAIM
from hwprofiles.engine.profiles import menu, summary
from hwprofiles.engine.profiles.time_limit import limit_of
from hwprofiles.engine.workloads import volumes
from hwprofiles.model.api import HARDWARE_PROFILE, SETTINGS
from hwprofiles.model.gpu_cluster import GPU_CLUSTER
from hwprofiles.model.images import RuntimeImage
from hwprofiles.model.quantity import Quantity
from hwprofiles.model.text import counted, some_of
from hwprofiles.model.usage import USAGE_RECORD

STATIC = Path(__file__).parent / "static"
_KINDS = {
    "profile": HARDWARE_PROFILE,
    "settings": SETTINGS,
    "image": RuntimeImage.api,
    "gpu_cluster": GPU_CLUSTER,
    "volume": VOLUME_CLAIM,
    "usage": USAGE_RECORD,
}


@cache
def static_url(name: str) -> str:
    """Changes with the file, so that browsers may keep it for good."""
    return f"/static/{name}?v={hashlib.sha256((STATIC / name).read_bytes()).hexdigest()[:8]}"


def ago(timestamp: str) -> str:
    try:
        seconds = (datetime.now(UTC) - datetime.fromisoformat(timestamp)).total_seconds()
    except (ValueError, TypeError):
        return ""
    ages = (f"{counted(int(seconds // size), unit)} ago" for unit, size in wording.UNITS if seconds >= size >= 60)
    return next(ages, "just now")


def from_now(moment: datetime) -> str:
    """In whole minutes, so that a live page does not change with every update."""
    minutes = round((moment - datetime.now(UTC)) / timedelta(minutes=1))
    return f"in {wording.duration(timedelta(minutes=minutes))}" if minutes > 0 else "now"


def in_utc(moment: datetime | float) -> str:
    time = moment if isinstance(moment, datetime) else datetime.fromtimestamp(moment, UTC)
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("hwprofiles.console"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
    finalize=lambda value: wording.decimal(value) if isinstance(value, Quantity) else value,
)
TEMPLATES.globals |= {"static_url": static_url, "menu": menu, "summary": summary, "wording": wording, "kinds": _KINDS}
TEMPLATES.globals |= {
    "nonce": partial(secrets.token_hex, 8),
    "limit_of": limit_of,
    "volumes_in_words": volumes.in_words,
    "occupied_in_words": occupied_in_words,
}
TEMPLATES.filters |= {
    "ago": ago,
    "change": wording.change,
    "counted": counted,
    "default_size": wording.default_size,
    "from_now": from_now,
    "json": json.dumps,  # In ASCII and on one line, which a browser sends back unchanged.
    "moment": in_utc,
    "sentence": wording.sentence,
    "some_of": some_of,
    "total": Counter.total,
}
