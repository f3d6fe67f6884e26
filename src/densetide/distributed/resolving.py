"""Step 2: in each bucket, turn what was sent into rows to add and rows to remove."""

from bisect import bisect_right
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from densetide.core.id_index import ABSENT, contains, rows_of
from densetide.core.ids import Ids
from densetide.core.metrics import Moments
from densetide.distributed.catalog import Bucket
from densetide.distributed.deltas import save_delta
from densetide.distributed.directory import Directory, Revision, blank_among
from densetide.distributed.flows import Flow
from densetide.distributed.folder import Ref, Writer
from densetide.distributed.records import Records, join
from densetide.exact.batch import Batch
from densetide.exact.changes import Counts
from densetide.exact.planning import Plan, Window, compare, without_repeats
from densetide.io import Rows
from densetide.model.delta import Delta
from densetide.model.requests import NO_IDS, is_blank, naming_lines, sort_out


@dataclass(frozen=True)
class Intake:
    """What all buckets share."""

    writer: Writer
    nothing: Records  # no rows, in the table's columns
    run: int  # the one that is being made
    files: list[tuple[int, str]]  # the place of each file's first row, and its name
    is_log: bool
    snapshot: bool
    buckets: int
    regrown: bool  # whether there were fewer buckets before
    measure: bool  # whether these rows fix the scale

    def where(self, place: int) -> str:
        first, name = self.files[bisect_right(self.files, place, key=lambda file: file[0]) - 1]
        return f"{name}, row {place - first + 1}"


class Resolved(NamedTuple):
    bucket: Bucket
    counts: Counts
    added: Flow  # with ``was_blank``
    removed: Flow  # with ``is_blanked``, and the ``next`` coordinates, which are NaN unless it is corrected
    delta: Ref | None  # of the blank rows that come or go
    text_ids: bool
    moments: Moments | None


class _Found:
    """The clustered rows that the directory has, as the comparison takes them."""

    def __init__(self, rows: Records) -> None:
        self.rows, self.living = rows, len(rows)

    def find(self, ids: Ids) -> np.ndarray:
        return rows_of(self.rows.ids, ids)

    def all_rows(self) -> Batch:
        return self.rows.batch()


def resolve(intake: Intake, number: int, bucket: Bucket, sent: list[Ref], listed: list[Ref]) -> Resolved:
    writer, folder = intake.writer, intake.writer.folder
    rows, blank, deleted, moments = _sort_out(intake, sent, folder.read(*listed).ids if listed else NO_IDS)
    directory = Directory(folder, bucket, intake.nothing)
    kept = directory.share(number, intake.buckets) if intake.regrown else None
    named = rows.ids.followed_by(blank.ids)
    if intake.snapshot:
        old = directory.everything() if kept is None else kept
    else:
        asked = named.followed_by(deleted)
        old = directory.find(asked) if kept is None else kept.among(asked)
    was_blank = is_blank(old["coordinates"])
    clustered, old_blank, gone = old.take(~was_blank), old.take(was_blank), old.without(named)

    # As on one machine, a row that turns blank is deleted, and a blank row is not unknown.
    to_delete = Records(deleted, {}).without(old_blank.ids).ids.followed_by(blank.among(clustered.ids).ids)
    plan = _compare(intake, clustered, rows, to_delete)
    added = rows if len(plan.added) == len(rows) else rows.among(plan.added.ids)
    put = join([intake.nothing, added, blank.without(old_blank.ids)])
    is_filled = contains(old_blank.ids, added.ids) if len(old_blank) else np.zeros(len(added), bool)
    is_stale = len(plan.removed) or len(gone) or is_filled.any()
    revision = Revision(put, gone, len(blank) - len(old_blank), intake.run if is_stale else None)
    delta = Delta.between(blank_among(gone), blank_among(blank.without(old.ids)))
    return Resolved(
        directory.write(writer, revision, kept),
        plan.counts,
        Flow.of(writer, added.plus(was_blank=is_filled)),
        Flow.of(writer, _removed(clustered, plan, blank.ids)),
        save_delta(writer, delta) if intake.run > 1 else None,
        put.ids.is_text and not put.ids.as_integers()[1].all(),
        moments,
    )


def _compare(intake: Intake, clustered: Records, rows: Records, delete: Ids) -> Plan:
    absent = np.ones(len(clustered), bool) if intake.snapshot else None
    with naming_lines(
        Rows(rows["coordinates"], None, None, None, None, lambda row: intake.where(int(rows["place"][row])))
    ):
        return compare(_Found(clustered), rows.batch(), delete, absent, Window())


def _removed(clustered: Records, plan: Plan, blank: Ids) -> Records:
    following, corrected = np.full_like(clustered["coordinates"], np.nan), plan.replaced != ABSENT
    following[plan.replaced[corrected]] = plan.added.coordinates[corrected]
    removed = clustered.plus(next=following).take(plan.removed)
    return removed.plus(is_blanked=contains(blank, removed.ids))


def release_bucket(writer: Writer, directory: Directory) -> Flow:
    """Its clustered rows, to be sent to new partitions."""
    rows = directory.everything()
    return Flow.of(writer, rows.take(~is_blank(rows["coordinates"])))


def _sort_out(intake: Intake, sent: list[Ref], listed: Ids) -> tuple[Records, Records, Ids, Moments | None]:
    """By the one-machine rules: the rows to cluster, the blank rows, and the ids to delete.

    As there, a row that is sent twice counts twice in the scale.
    """
    if not sent:
        return intake.nothing, intake.nothing, listed, None
    given = intake.writer.folder.read(*sent)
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
