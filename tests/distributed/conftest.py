import pytest
from distributed import Client

from densetide.distributed.workers import local_cluster


@pytest.fixture(scope="session")
def client():
    """Two worker processes on 127.0.0.1."""
    with local_cluster(2) as cluster, Client(cluster, set_as_default=False) as client:
        yield client
