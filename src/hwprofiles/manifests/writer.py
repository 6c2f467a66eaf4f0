"""Objects to text that kubectl, our reader and other YAML parsers all read back the same."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

import yaml

from hwprofiles.manifests import scalars

# The emitters leave some of these bare, and a terminal would act on them: C1 controls and the marks that reorder text.
_TERMINAL_CONTROLS = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_NO_FOLDING = 2**30


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: Any, text: str) -> Any:
    text = str(text)  # An enum's member is written as its value.
    if not text.replace("\n", "").isprintable() or not isinstance(scalars.resolve(text), str):
        style = '"'
    elif "\n" in text:
        style = "|" if text.strip() and not text.endswith("\n\n") else '"'
    else:
        style = None  # The emitter still quotes what YAML 1.1 would take for a date or the like.
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _represent_text)
_Dumper.add_multi_representer(str, _represent_text)


def to_yaml(objects: Iterable[Mapping[str, Any]]) -> str:
    """One document an object, with keys in the order given."""
    return "---\n".join(value_to_yaml(dict(body)) for body in objects)


def value_to_yaml(value: Any) -> str:
    text: str = yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=_NO_FOLDING)
    return escape_controls(text)


def to_json(objects: Iterable[Mapping[str, Any]]) -> str:
    """One List, as `kubectl get -o json` prints it."""
    return value_to_json({"apiVersion": "v1", "kind": "List", "items": [dict(body) for body in objects]})


def value_to_json(value: Any) -> str:
    return escape_controls(json.dumps(value, indent=2, ensure_ascii=False)) + "\n"


def escape_controls(text: str) -> str:
    """Such characters only ever stand inside double quotes, where YAML and JSON share this escape."""
    return _TERMINAL_CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
