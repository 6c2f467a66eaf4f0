"""Keeps a match condition within the API server's limits, by sending us more where a list is too long to spell out."""

from collections.abc import Collection

from hwprofiles.engine.workloads.cel import texts


class Budget:
    """How many characters one list may take. `exceeded` names the lists that took more."""

    def __init__(self, characters: int) -> None:
        self.characters = characters
        self.exceeded: set[str] = set()

    def fits(self, what: str, values: Collection[str]) -> bool:
        if values and len(texts(values)) > self.characters:
            self.exceeded.add(what)
            return False
        return True

    def some_of(self, what: str, values: Collection[str]) -> list[str]:
        """For values that let a request skip us. Leaving some out only sends us more."""
        kept = list(values)
        while not self.fits(what, kept):
            del kept[len(kept) * 3 // 4 :]
        return kept

    def beginnings_of(self, what: str, values: Collection[str]) -> tuple[set[str], int | None]:
        """For values that send a request to us. Also returns the length that they were cut to, if they were."""
        kept, length = set(values), None
        while length != 0 and not self.fits(what, kept):
            length = max(map(len, kept)) * 9 // 10
            kept = {value[:length] for value in kept}
        return kept, length
