"""A model's parts in a folder. The manifest holds the head and the catalog, and names the files of the rest."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from densetide.core.state import State, sound_state, write_state
from densetide.distributed.catalog import ENGINE
from densetide.distributed.folder import Folder, Ref, Writer, manifest_name
from densetide.model.model import HEAD
from densetide.model.parts import Edit, Key

CATALOG = Key("catalog")
_FORMAT = 2
_IN_MANIFEST = (HEAD.kind, CATALOG.kind)
_LOG = "run"


class Volume(NamedTuple):
    """A file of parts of one kind, end to end, and then their numbers and bounds. They are removed together."""

    kind: str
    first: int
    last: int
    parts: int
    contents: Ref  # the numbers and the bounds


class FolderStore:
    """The folder as its latest manifest has it. It takes one commit."""

    def __init__(self, folder: Folder) -> None:
        self.folder, self.name = folder, folder.url
        self.generation, manifest = _latest_manifest(folder)
        self.writer = Writer.building(folder, self.generation + 1)
        self.format_1: State | None = None  # such a manifest, which has no parts
        self._held: dict[str, np.ndarray] = {}
        self._volumes: list[Volume] = []
        self._contents: dict[Ref, dict[str, np.ndarray]] = {}
        if manifest:
            self._open(manifest)

    def _open(self, manifest: State) -> None:
        if manifest.engine != ENGINE or manifest.facts.get("format") not in (1, _FORMAT):
            raise ValueError(f"{self.name} has a format that this densetide does not read; upgrade it")
        if manifest.facts["format"] == 1:
            self.format_1 = manifest
            return
        with sound_state(manifest, ENGINE):
            volumes = (Volume(*each) for each in manifest.facts["volumes"])
            self._volumes = [each._replace(contents=Ref(*each.contents)) for each in volumes]
        self._held = manifest.arrays

    def files(self) -> set[str]:
        return {manifest_name(self.generation)} | {volume.contents.name for volume in self._volumes}

    def size(self) -> int:
        self.folder.fs.invalidate_cache()
        return int(self.folder.fs.du(self.folder.root))

    def read(self, kind: str, first: int = 0, last: int = 2**62) -> Iterator[tuple[int, bytes]]:
        if kind in self._held:
            yield 0, self._held[kind].tobytes()
        for volume in self._volumes:
            if volume.kind == kind and max(first, volume.first) <= min(last, volume.last):
                yield from self._read_volume(volume, first, last)

    def _read_volume(self, volume: Volume, first: int, last: int) -> Iterator[tuple[int, bytes]]:
        """With one request, however many parts are wanted."""
        file = volume.contents
        if file not in self._contents:
            self._contents[file] = self.folder.load(file).arrays
        numbers, bounds = self._contents[file]["numbers"], self._contents[file]["bounds"].tolist()
        low, high = numbers.searchsorted([first, last + 1]).tolist()
        if low < high:
            start = bounds[low]
            data = self.folder.read_bytes(Ref(file.name, start, bounds[high]))
            for at in range(low, high):
                yield int(numbers[at]), data[bounds[at] - start : bounds[at + 1] - start]

    def commit(self, edits: Iterable[Edit]) -> None:
        held, volumes = dict(self._held), list(self._volumes)
        for (kind, is_removal), group in groupby(edits, lambda edit: (edit[0].kind, edit[1] is None)):
            parts = ((key.number, data or b"") for key, data in group)
            if is_removal:
                numbers = {number for number, _ in parts}
                volumes = [each for each in volumes if each.kind != kind or each.first not in numbers]
            elif kind in _IN_MANIFEST:
                held[kind] = np.frombuffer(next(parts)[1], np.uint8)
            elif kind == _LOG:
                volumes = self._extend_log(volumes, list(parts))
            else:
                volumes.append(self._write_volume(kind, parts))
        self.folder.commit(self.generation + 1, State(ENGINE, {"format": _FORMAT, "volumes": volumes}, held))
        self.generation, self.format_1, self._held, self._volumes = self.generation + 1, None, held, volumes

    def _extend_log(self, volumes: list[Volume], runs: list[tuple[int, bytes]]) -> list[Volume]:
        """Volumes join as the digits of a binary counter carry, so N runs are in at most log2(N) + 1 files."""
        log = [each for each in volumes if each.kind == _LOG]
        while log and log[-1].parts < 2 * len(runs):
            latest = log.pop()
            runs = [*self._read_volume(latest, latest.first, latest.last), *runs]
        return [*(each for each in volumes if each.kind != _LOG), *log, self._write_volume(_LOG, runs)]

    def _write_volume(self, kind: str, parts: Iterable[tuple[int, bytes]]) -> Volume:
        """One part at a time, since a delta may be larger than memory."""
        name, numbers, bounds = self.writer.new_name(kind.partition(" ")[0]), [], [0]
        with self.folder.creating(name) as file:
            for number, data in parts:
                file.write(data)
                numbers.append(number)
                bounds.append(file.tell())
            write_state(
                State("contents", {}, {"numbers": np.array(numbers), "bounds": np.array(bounds)}), file
            )
            contents = Ref(name, bounds[-1], file.tell())
        return Volume(kind, numbers[0], numbers[-1], len(numbers), contents)


def _latest_manifest(folder: Folder) -> tuple[int, State | None]:
    """With its generation, which is 0 if nothing was ever committed."""
    while generation := folder.latest():
        try:
            return generation, folder.load(Ref(manifest_name(generation)))
        except ValueError:
            if folder.latest() == generation:  # or else a run has just replaced it
                raise
    return 0, None
