"""The directory: every row by its id, in hashed buckets. It tells where a deleted or corrected row was."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from densetide.core.ids import Ids
from densetide.distributed.catalog import Bucket
from densetide.distributed.folder import Folder, Writer
from densetide.distributed.inputs import bucket_of
from densetide.distributed.records import Records, join
from densetide.exact.batch import Batch
from densetide.model.requests import is_blank
from densetide.model.rows import BLANK, StoredRows

_RECENT_SHARE = 8  # the base is rewritten when the recent changes pass an eighth of it


class Revision(NamedTuple):
    put: Records
    gone: Records
    blank: int  # how many more rows have an empty coordinate
    stale_since: int | None  # the run, if it deletes or corrects any row


@dataclass
class Directory:
    """One bucket. Any change is scattered over all of them, so it must not rewrite their bases."""

    folder: Folder
    bucket: Bucket
    nothing: Records  # no rows, in the table's columns

    @cached_property
    def _base(self) -> Records:
        return self.folder.read(self.bucket.base) if self.bucket.base else self.nothing

    @cached_property
    def _recent(self) -> Records:
        return self.folder.read(self.bucket.recent) if self.bucket.recent else _marked(self.nothing, False)

    def everything(self) -> Records:
        return _overlay(self._base, self._recent)

    def find(self, ids: Ids) -> Records:
        """The rows that have these ids. Ids that only ever rise need no look at the base."""
        top = self.bucket.top
        if (
            not self.bucket.base
            or not len(ids)
            or (top is not None and not ids.is_text and ids.keys.min() > top)
        ):
            base = self.nothing
        else:
            base = self._base.among(ids)
        return _overlay(base, self._recent.among(ids))

    def share(self, number: int, buckets: int) -> Records:
        """The rows that go to one bucket when the directory grows."""
        rows = self.everything()
        return rows.take(bucket_of(rows.ids, buckets) == number)

    def blank_rows(self) -> StoredRows:
        return blank_among(self.everything())

    def write(self, writer: Writer, revision: Revision, kept: Records | None) -> Bucket:
        """``kept`` stands in for all that this bucket held, if that is to be rewritten."""
        bucket, news = self.bucket, join([_marked(revision.put, False), _marked(revision.gone, True)])
        if kept is not None:
            return _with_base(writer, _overlay(kept, news))
        if not len(news):
            return bucket
        recent = join([self._recent.without(news.ids), news])
        if len(recent) * _RECENT_SHARE > bucket.base_rows:
            return _with_base(writer, _overlay(self._base, recent))
        return bucket._replace(
            recent=writer.save("recent", recent.state()),
            blank=bucket.blank + revision.blank,
            stale_since=bucket.stale_since or revision.stale_since,
        )

    def compacted(self, writer: Writer) -> Bucket:
        """In one file, which has no deleted rows and no old values."""
        return _with_base(writer, self.everything())


def blank_among(rows: Records) -> StoredRows:
    blank = rows.take(is_blank(rows["coordinates"]))
    return StoredRows.unclustered(Batch(blank["coordinates"], blank.ids), BLANK)


def _with_base(writer: Writer, rows: Records) -> Bucket:
    if not len(rows):
        return Bucket()
    top = None if rows.ids.is_text else int(rows.ids.keys.max())
    blank = int(is_blank(rows["coordinates"]).sum())
    return Bucket(writer.save("directory", rows.state()), None, len(rows), top, blank)


def _marked(rows: Records, gone: bool) -> Records:
    return rows.plus(gone=np.full(len(rows), gone))


def _overlay(base: Records, recent: Records) -> Records:
    return join([base.without(recent.ids), recent.take(~recent["gone"])])
