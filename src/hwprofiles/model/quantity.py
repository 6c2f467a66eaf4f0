"""Kubernetes quantities, held exactly.

Kubernetes rounds anything finer than a billionth away from zero, so a whole number of billionths loses nothing.
"""

import re
from enum import StrEnum
from functools import lru_cache
from typing import Self

from msgspec import Struct

from hwprofiles.model.text import quoted

_NANO = 10**9
_MILLI = 10**6
_DECIMAL_SUFFIXES = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_BINARY_SUFFIXES = ("", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei")
_SUFFIX_OF_EXPONENT = {exponent: suffix for suffix, exponent in _DECIMAL_SUFFIXES.items()}
_LARGEST_BINARY = (2**63 - 1) * _NANO  # Kubernetes caps binary amounts here, and no others.

# Far beyond any real amount, and small enough that "1e999999999" cannot tie up a server.
_LONGEST_TEXT = 100
_LARGEST_EXPONENT = 300

_GRAMMAR = re.compile(
    r"(?P<sign>[+-]?)(?=\.?[0-9])(?P<whole>[0-9]*)(?:\.(?P<fraction>[0-9]*))?"
    r"(?:(?P<binary>[KMGTPE]i)|[eE](?P<exponent>[+-]?[0-9]+)|(?P<decimal>[numkMGTPE]?))"
)
_NEAR_MISS = re.compile(r"([0-9]+(?:[.,][0-9]+)?) *(?:([kmgtpe])(i?)b?|cores?|v?cpus?|gpus?)?", re.IGNORECASE)


class QuantityError(ValueError):
    """The text is no quantity. The message says so, with the likely spelling."""


class Notation(StrEnum):
    DECIMAL = "decimal"
    BINARY = "binary"
    EXPONENT = "exponent"


class Quantity(Struct, frozen=True, eq=False, gc=False):
    """An amount. It compares by value, and remembers its notation only to print itself as Kubernetes would."""

    nanos: int = 0
    notation: Notation = Notation.DECIMAL

    @staticmethod
    def parse(value: object) -> "Quantity":
        """Read a string or a number, as it stands in a manifest."""
        if isinstance(value, bool) or not isinstance(value, str | int | float):
            raise QuantityError(f"{quoted(value)} is not a quantity. Write a number, such as 2, 500m or 32Gi.")
        return _parse(value if isinstance(value, str) else repr(value))

    @staticmethod
    def parse_or_none(value: object) -> "Quantity | None":
        try:
            return _parse(value) if isinstance(value, str) else Quantity.parse(value)
        except QuantityError:
            return None

    @classmethod
    def from_units(cls, units: int, notation: Notation = Notation.DECIMAL) -> Self:
        return cls(units * _NANO, notation)

    @classmethod
    def from_millis(cls, millis: int, notation: Notation = Notation.DECIMAL) -> Self:
        return cls(millis * _MILLI, notation)

    @property
    def units(self) -> int:
        """Rounded up to a whole number, as the scheduler counts everything but CPU."""
        return -(-self.nanos // _NANO)

    @property
    def millis(self) -> int:
        """Rounded up to thousandths, as the scheduler counts CPU."""
        return -(-self.nanos // _MILLI)

    @property
    def is_whole(self) -> bool:
        return self.nanos % _NANO == 0

    def as_stored(self) -> "Quantity":
        """The API server rounds a container's amounts up to thousandths."""
        return self if self.nanos % _MILLI == 0 else Quantity.from_millis(self.millis, self.notation)

    def __add__(self, other: "Quantity") -> "Quantity":
        return Quantity(self.nanos + other.nanos, self.notation if self.nanos else other.notation)

    def __sub__(self, other: "Quantity") -> "Quantity":
        return Quantity(self.nanos - other.nanos, self.notation if self.nanos else other.notation)

    def __mul__(self, times: int) -> "Quantity":
        return Quantity(self.nanos * times, self.notation)

    def __bool__(self) -> bool:
        return self.nanos != 0

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Quantity) and self.nanos == other.nanos

    def __ne__(self, other: object) -> bool:
        return not self == other  # A Struct brings its own, which goes by identity.

    def __hash__(self) -> int:
        return hash(self.nanos)

    def __lt__(self, other: "Quantity") -> bool:
        return self.nanos < other.nanos

    def __le__(self, other: "Quantity") -> bool:
        return self.nanos <= other.nanos

    def __str__(self) -> str:
        """The canonical spelling, which the API server stores unchanged."""
        return _spell(self.nanos, self.notation)

    def __repr__(self) -> str:
        return f"Quantity({str(self)!r})"


ZERO = Quantity()


@lru_cache(maxsize=4096)
def _parse(text: str) -> Quantity:
    match = _GRAMMAR.fullmatch(text.strip(" ")) if len(text) <= _LONGEST_TEXT else None
    if match is None:
        raise QuantityError(f"{quoted(text)} is not a quantity. {_advice(text)}")

    fraction = match["fraction"] or ""
    digits = int(match["whole"] + fraction)
    if match["binary"]:
        notation, exponent = Notation.BINARY, 0
        digits *= 1024 ** _BINARY_SUFFIXES.index(match["binary"])
    elif match["exponent"]:
        notation, exponent = Notation.EXPONENT, int(match["exponent"])
    else:
        notation, exponent = Notation.DECIMAL, _DECIMAL_SUFFIXES[match["decimal"]]
    if abs(exponent) > _LARGEST_EXPONENT:
        raise QuantityError(f"{quoted(text)} is out of range. Keep the exponent within ±{_LARGEST_EXPONENT}.")

    shift = exponent + 9 - len(fraction)
    nanos: int = digits * 10**shift if shift >= 0 else -(-digits // 10**-shift)
    if notation is Notation.BINARY:
        nanos = min(nanos, _LARGEST_BINARY)
    return Quantity(-nanos if match["sign"] == "-" else nanos, notation)


def _advice(text: str) -> str:
    near = _NEAR_MISS.fullmatch(text.strip()) if len(text) <= _LONGEST_TEXT else None
    if near is None:
        return "Write a number with an optional suffix, such as 2, 500m or 32Gi."
    number, prefix = near[1].replace(",", "."), near[2]
    if re.search(r",[0-9]{3}$", near[1]):
        return "Write it without the comma: a point marks decimals, and nothing marks thousands."
    return f"Did you mean {number}{prefix.upper() + 'i' if prefix else ''}?"


@lru_cache(maxsize=4096)
def _spell(nanos: int, notation: Notation) -> str:
    if nanos == 0:
        return "0"
    if notation is Notation.BINARY and nanos % _NANO == 0 and abs(nanos) >= 1024 * _NANO:
        number, power = nanos // _NANO, 0
        while number % 1024 == 0 and power < len(_BINARY_SUFFIXES) - 1:
            number, power = number // 1024, power + 1
        if power:
            return f"{number}{_BINARY_SUFFIXES[power]}"

    number, exponent = nanos, -9
    while number % 1000 == 0:
        number, exponent = number // 1000, exponent + 3
    if exponent and (notation is Notation.EXPONENT or exponent not in _SUFFIX_OF_EXPONENT):
        return f"{number}e{exponent}"
    return f"{number}{_SUFFIX_OF_EXPONENT[exponent]}"
