"""Step 2: in each bucket, turn what was sent into rows to add and rows to remove."""

from bisect import bisect_right
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from densetide.core.errors import RowError
from densetide.core.id_index import ABSENT, contains, rows_of
from densetide.core.ids import Ids
from densetide.core.metrics import Moments
from densetide.distributed.directory import Directory
from densetide.distributed.folder import Ref, Run
from densetide.distributed.manifest import Bucket
from densetide.distributed.records import Records, join
from densetide.distributed.tiling import Sample
from densetide.exact.batch import Batch
from densetide.exact.changes import Counts
from densetide.exact.planning import without_repeats
from densetide.io import Rows
from densetide.jobs.table import naming_lines
from densetide.model.requests import NO_IDS, is_blank, sort_out


@dataclass(frozen=True)
class Intake:
    """What all buckets share."""

    run: Run
    nothing: Records  # no rows, in the table's columns
    files: list[tuple[int, str]]  # the place of each file's first row, and its name
    is_log: bool
    snapshot: bool
    buckets: int
    regrown: bool  # whether there were fewer buckets before
    measure: bool  # whether these rows fix the scale

    def where(self, place: int) -> str:
        first, name = self.files[bisect_right(self.files, place, key=lambda file: file[0]) - 1]
        return f"{name}, row {place - first + 1}"


class Flow(NamedTuple):
    """Rows to add, or to remove."""

    file: Ref | None
    rows: int
    sample: Sample  # of their coordinates


class Resolved(NamedTuple):
    bucket: Bucket
    counts: Counts
    added: Flow
    removed: Flow  # with the ``next`` coordinates of each, which are NaN unless it is corrected
    text_ids: bool
    moments: Moments | None


def resolve(intake: Intake, number: int, bucket: Bucket, sent: list[Ref], listed: list[Ref]) -> Resolved:
    run = intake.run
    rows, blank, deleted, moments = _sort_out(
        intake, sent, run.folder.read(*listed).ids if listed else NO_IDS
    )
    directory = Directory(run.folder, bucket, intake.nothing)
    kept = directory.share(number, intake.buckets) if intake.regrown else None
    named = rows.ids.followed_by(blank.ids)
    if intake.snapshot:
        old = directory.everything() if kept is None else kept
    else:
        asked = named.followed_by(deleted)
        old = directory.find(asked) if kept is None else kept.among(asked)
    was_blank = is_blank(old["coordinates"])
    clustered, gone = old.take(~was_blank), old.without(named)

    now = rows_of(rows.ids, clustered.ids) if len(clustered) else np.empty(0, np.int64)
    known, same = np.flatnonzero(now != ABSENT), np.zeros(len(clustered), bool)
    same[known] = clustered.batch().take(known).equals(rows.batch().take(now[known]))
    following = np.full_like(clustered["coordinates"], np.nan)
    following[known] = rows["coordinates"][now[known]]
    added = rows.without(clustered.take(same).ids)
    removed = Records(clustered.ids, {"coordinates": clustered["coordinates"], "next": following}).take(~same)

    unchanged, unknown = int(same.sum()), int((~contains(clustered.ids, deleted)).sum())
    corrected = len(known) - unchanged
    counts = Counts(len(added) - corrected, corrected, len(removed) - corrected, 0, unchanged, unknown)
    put = join([intake.nothing, added, blank.without(old.take(was_blank).ids)])
    return Resolved(
        directory.write(run, put, gone, len(blank) - int(was_blank.sum()), kept),
        counts,
        _flow(run, added),
        _flow(run, removed),
        put.ids.is_text and not put.ids.as_integers()[1].all(),
        moments,
    )


def _flow(run: Run, rows: Records) -> Flow:
    file = run.save("change", rows.state(), lasting=False) if len(rows) else None
    return Flow(file, len(rows), Sample.of(rows["coordinates"]))


def _sort_out(intake: Intake, sent: list[Ref], listed: Ids) -> tuple[Records, Records, Ids, Moments | None]:
    """By the one-machine rules: the rows to cluster, the blank rows, and the ids to delete.

    As there, a row that is sent twice counts twice in the scale.
    """
    if not sent:
        return intake.nothing, intake.nothing, listed, None
    given = intake.run.folder.read(*sent)
    places = given["place"]
    read = Rows(
        given["coordinates"],
        given.ids.to_arrow() if given.ids.is_text else given.ids.keys,
        given.columns.get("weights"),
        places,  # as the times, which follow their rows
        given["deletes"] if intake.is_log else None,
        lambda row: intake.where(int(places[row])),
    )
    with naming_lines(read):
        request = sort_out(read, 0)
    with naming_lines(request.rows):
        whole = Batch(request.rows.coordinates, request.ids, request.rows.weights)
        if len(listed) and (row := int(rows_of(whole.ids, listed).max())) != ABSENT:
            raise RowError(
                row, f"id {whole.ids.spell(row)} is also among the ids to delete; send it one way only"
            )
        batch = without_repeats(whole)
    assert request.rows.times is not None
    place = request.rows.times if batch is whole else request.rows.times[rows_of(whole.ids, batch.ids)]
    empty = {
        name: np.full((len(request.blank), *column.shape[1:]), np.nan)
        for name, column in intake.nothing.columns.items()
    }
    rows, blank = Records.of_batch(batch).plus(place=place), Records(request.blank, empty)
    moments = Moments.of(whole.coordinates) if intake.measure and len(whole) else None
    return rows, blank, request.deleted.followed_by(listed), moments
