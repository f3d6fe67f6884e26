import pytest
from distributed import Client
from model.homes import KINDS, Dask, Database, File
from warehouse.conftest import server  # noqa: F401
from warehouse.databases import Site

from densetide.model import file, pages


@pytest.fixture(scope="session")
def workers():
    from densetide.distributed.workers import local_cluster

    with local_cluster(2) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture(params=KINDS)
def home(request, tmp_path, monkeypatch):
    """An empty store of each kind. Pages are tiny, so that clusters span many, and a file is edited in place."""
    monkeypatch.setattr(pages, "PAGE_ROWS", 8)
    monkeypatch.setattr(file, "REWRITTEN_BYTES", 0)
    if request.param == "file":
        return File(tmp_path)
    if request.param == "dask":
        return Dask(tmp_path, request.getfixturevalue("workers"))
    url = request.getfixturevalue("server") if request.param == "postgresql" else None
    return Database(tmp_path, Site.new(request.param, tmp_path, url))
