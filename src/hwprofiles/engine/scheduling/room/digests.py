"""Labels as digests, so that someone who knows a label can look for it in a status, and nobody can read one there.

A digest of a short text can be guessed. So what concerns one project is keyed with the UID of its namespace, which
only the project's members and the admins may read.
"""

import base64
import hashlib
import re
from collections.abc import Iterable
from functools import lru_cache

from hwprofiles.engine.profiles.exemption import is_exempt
from hwprofiles.model.cluster import Namespace
from hwprofiles.model.snapshot import Snapshot

FOR_EVERYONE = ""
"""In place of a namespace's UID."""

_WORD = re.compile(r"[a-z0-9]+")
_Words = tuple[str, ...]


@lru_cache(maxsize=2**14)
def digest(uid: str, *texts: str) -> str:
    """It has 48 bits, so a label that no node has is found by chance less than once in a hundred billion times."""
    return base64.b64encode(hashlib.blake2b("\0".join((uid, *texts)).encode(), digest_size=6).digest()).decode()


class ProjectNames:
    """Finds the projects that a label may be about."""

    def __init__(self, namespaces: Iterable[Namespace], snapshot: Snapshot) -> None:
        self._by_name: dict[_Words, set[str]] = {}
        self._by_beginning: dict[_Words, set[str]] = {}
        for each in namespaces:
            if each.uid and each.name != "default" and not is_exempt(each.name, snapshot):
                words = _words(each.name)
                self._by_name.setdefault(words, set()).add(each.uid)
                for length in range(1, len(words)):
                    self._by_beginning.setdefault(words[:length], set()).add(each.uid)

    def named_by(self, key: str, value: str = "") -> set[str]:
        """Returns their UIDs. Both `pool=vision-lab-gpus` and `team=vision` name the project `vision-lab`."""
        prefix, _, name = key.rpartition("/")
        subdomain = prefix.rsplit(".", 2)[:-2]  # The domain itself is a vendor's or the company's.
        by_value = self._named_in(value) or self._by_beginning.get(_words(value), set())
        return by_value or self._named_in(" ".join((*subdomain, name)))

    def _named_in(self, text: str) -> set[str]:
        """The longest name counts, so `team-b` does not name a project called `team` too."""
        found = [run for run in _runs_of_words(text) if run in self._by_name]
        return self._by_name[max(found, key=len)] if found else set()


def _words(text: str) -> _Words:
    return tuple(_WORD.findall(text.lower()))


@lru_cache(maxsize=2**12)
def _runs_of_words(text: str) -> list[_Words]:
    words = _words(text)
    return [words[start:end] for end in range(len(words) + 1) for start in range(end)]
