"""What all forms share."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import zip_longest
from typing import TypeVar

from msgspec import Struct
from starlette.datastructures import ImmutableMultiDict

Fields = ImmutableMultiDict[str, str]
R = TypeVar("R", bound=Struct)

WHOLE_FORM = ""

_OPTION = r"(-[-\w.]+=)?"
_WORD = re.compile(_OPTION + r"""(['"])((?:(?!\2).|\2\2)*)\2(?!\S)|\S+""", re.DOTALL)
_opens_quotation = re.compile(_OPTION + "['\"]").match


class Errors(dict[str, list[str]]):
    """Messages by the id of the field that they stand at."""

    def add(self, field: str, message: str) -> None:
        self.setdefault(field, []).append(message)


def text_of(form: Fields, name: str) -> str:
    return form.get(name, "").replace("\r\n", "\n").strip()


def as_sent(value: object, line_break: str = "") -> str:
    """What `text_of` gives for a field that showed this value and was not touched. An input drops line breaks."""
    text = "" if value is None else str(value)
    return re.sub(r"\r\n?|\n", line_break, text).replace("\0", "\ufffd").strip()


def words_of(typed: dict[str, str], field: str, errors: Errors) -> tuple[str, ...]:
    """Split at spaces. Only quotation marks around a word or an option's value group; all else is taken as typed."""
    words = []
    for match in _WORD.finditer(typed[field]):
        option, mark, content = match.groups("")
        if not mark and _opens_quotation(match[0]):
            errors.add(field, "A quotation mark is left open. Close it at the end of a word.")
            return ()
        words.append(option + content.replace(mark * 2, mark) if mark else match[0])
    return tuple(words)


def joined(words: tuple[str, ...]) -> str:
    """The reverse of `words_of`."""

    def spelt(word: str) -> str:
        if word.split() == [word] and not _opens_quotation(word):
            return word
        mark = '"' if "'" in word else "'"
        return mark + word.replace(mark, mark * 2) + mark

    return " ".join(map(spelt, words))


def rows_of(form: Fields, prefix: str, row: type[R]) -> list[R]:
    """A table of inputs, whose columns are named `PREFIX-FIELD`."""
    columns: Iterator[list[str]] = (form.getlist(f"{prefix}-{field}") for field in row.__struct_fields__)
    return [row(*(cell.strip() for cell in cells)) for cells in zip_longest(*columns, fillvalue="")]


def whole_number(text: str) -> int | None:
    """Kubernetes keeps counts in 32 bits."""
    return int(text) if re.fullmatch(r"[0-9]{1,9}", text) else None


def slug(text: str, longest: int | None = None) -> str:
    """ "Große GPU (A100)" gives `grosse-gpu-a100`."""
    unaccented = unicodedata.normalize("NFKD", text.casefold()).encode("ascii", "ignore").decode()
    return re.sub(r"[^a-z0-9]+", "-", unaccented).strip("-")[:longest].rstrip("-")


def replicas_in(text: str, errors: Errors) -> int:
    """Zero, with an error, unless it is a count."""
    if not (replicas := whole_number(text)):
        errors.add("replicas", "Give the replicas as a whole number, 1 or more.")
    return replicas or 0
