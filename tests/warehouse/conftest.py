import pytest
from warehouse.databases import KINDS, Site, postgres_programs, postgres_server


@pytest.fixture(scope="session")
def server(missing):
    if postgres_programs() is None:
        missing("PostgreSQL is absent; run .ci/install-postgres")
    with postgres_server(durable=False) as url:
        yield url


@pytest.fixture(params=KINDS)
def site(request, tmp_path):
    """An empty database of each kind."""
    server = request.getfixturevalue("server") if request.param == "postgresql" else None
    return Site.new(request.param, tmp_path, server)
