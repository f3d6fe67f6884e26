"""The list of a file's parts, with their checksums.

A part's own checksum cannot show that it is missing, is filed under another's name, or is from another commit.
These are Adler-32, since all parts that end in their own CRC-32 have one and the same CRC-32.
"""

import zlib
from collections.abc import Iterable, Iterator

from densetide.core.state import State, sound_state
from densetide.model.parts import Edit, Key, Store, damaged, pack, unpack

CATALOGUE = Key("catalogue")
PAGE = "page"  # the one kind that is not listed, since the directory of pages has their checksums


class Catalogue:
    def __init__(self, checksums: dict[Key, int]) -> None:
        self.checksums = checksums

    @classmethod
    def unpack(cls, store: Store, data: bytes) -> "Catalogue":
        state = unpack(store, data)
        with sound_state(state, CATALOGUE.kind):
            listed = {Key(kind, number): checksum for kind, number, checksum in state.facts["parts"]}
        if not all(isinstance(key.kind, str) and isinstance(key.number, int) for key in listed):
            raise damaged(store, "its list of parts cannot be read")
        return cls(listed)

    def kinds(self) -> list[str]:
        return sorted({PAGE, *(key.kind for key in self.checksums)})

    def checked(
        self, store: Store, parts: Iterable[tuple[int, bytes]], kind: str, first: int, last: int
    ) -> Iterator[tuple[int, bytes]]:
        """The parts of a kind between two numbers, which must be just those that are listed."""
        if kind == PAGE:
            return iter(parts)
        found = list(parts)
        near = [Key(kind, first)] if first == last else self.checksums
        listed = [key for key in near if key.kind == kind and first <= key.number <= last]
        expected = {key.number: self.checksums[key] for key in listed if key in self.checksums}
        if {number: zlib.adler32(data) for number, data in found} != expected:
            raise damaged(
                store, "a checksum is wrong" if len(found) == len(expected) else "a part is missing"
            )
        return iter(found)

    def following(self, edits: Iterable[Edit]) -> Iterator[Edit]:
        """The edits, and then the catalogue as it is after them."""
        checksums = dict(self.checksums)
        for key, data in edits:
            if data is None:
                checksums.pop(key, None)
            elif key.kind != PAGE:
                checksums[key] = zlib.adler32(data)
            yield key, data
        parts = [[*key, checksum] for key, checksum in checksums.items()]
        yield CATALOGUE, pack(State(CATALOGUE.kind, {"parts": parts}, {}))
