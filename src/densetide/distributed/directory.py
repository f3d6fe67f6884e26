"""The directory: every row by its id, in hashed buckets. It tells where a deleted or corrected row was."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from densetide.core.ids import Ids
from densetide.distributed.folder import Folder, Run
from densetide.distributed.inputs import bucket_of
from densetide.distributed.manifest import Bucket
from densetide.distributed.records import Records, join
from densetide.model.requests import is_blank

_RECENT_SHARE = 8  # the base is rewritten when the recent changes pass an eighth of it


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

    def write(self, run: Run, put: Records, gone: Records, blank: int, kept: Records | None) -> Bucket:
        """``kept`` stands in for all that this bucket held, if that is to be rewritten."""
        if kept is None and not len(put) + len(gone):
            return self.bucket
        news = join([_marked(put, False), _marked(gone, True)])
        recent = join([self._recent.without(news.ids), news]) if kept is None else news
        if kept is None and len(recent) * _RECENT_SHARE <= self.bucket.base_rows:
            return self.bucket._replace(
                recent=run.save("recent", recent.state()), blank=self.bucket.blank + blank
            )
        rows = _overlay(self._base if kept is None else kept, recent)
        if not len(rows):
            return Bucket()
        top = None if rows.ids.is_text else int(rows.ids.keys.max())
        blank = int(is_blank(rows["coordinates"]).sum())
        return Bucket(run.save("directory", rows.state()), None, len(rows), top, blank)


def _marked(rows: Records, gone: bool) -> Records:
    return rows.plus(gone=np.full(len(rows), gone))


def _overlay(base: Records, recent: Records) -> Records:
    return join([base.without(recent.ids), recent.take(~recent["gone"])])
