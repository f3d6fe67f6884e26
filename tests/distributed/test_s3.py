"""The real s3fs against moto's server on loopback, with made-up keys."""

import os
import re
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from commands import densetide
from distributed import Client
from s3fs import S3FileSystem

from densetide import IncrementalDBSCAN
from densetide.distributed import PartitionedDBSCAN
from densetide.distributed.folder import Folder
from densetide.distributed.opening import needed_files
from densetide.distributed.store import FolderStore
from densetide.distributed.workers import local_cluster

SETTINGS = "--id", "id", "--columns", "x,y", "--eps", 1, "--partitions", 3


def scatter(seed, start, stop):
    X = np.random.default_rng(seed).uniform(0, 20, (stop - start, 2))
    return pd.DataFrame({"id": np.arange(start, stop), "x": X[:, 0], "y": X[:, 1]})


FIRST, SECOND = scatter(0, 0, 500), scatter(1, 400, 600)


def by_id(ids, clusters):
    return dict(zip(ids.tolist(), clusters.tolist(), strict=True))


@pytest.fixture(scope="module")
def endpoint(tmp_path_factory):
    log = tmp_path_factory.mktemp("moto") / "log"
    command = [sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port", "0"]
    with log.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file) as server:
        try:
            deadline = time.monotonic() + 120
            while not (found := re.search(r"Running on (http://127\.0\.0\.1:\d+)\s", log.read_text())):
                assert server.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.1)
            yield found[1]
        finally:
            server.kill()


@pytest.fixture(scope="module")
def s3(endpoint):
    """Sets the environment, which the workers inherit."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        patch.setenv("AWS_ENDPOINT_URL", endpoint)
        patch.setenv("AWS_ACCESS_KEY_ID", "made-up")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "made-up")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_CONFIG_FILE", os.devnull)
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
        patch.setenv("no_proxy", "127.0.0.1")
        S3FileSystem.clear_instance_cache()
        outsider = S3FileSystem(skip_instance_cache=True, use_listings_cache=False)
        outsider.mkdir("bucket")
        yield outsider
        S3FileSystem.clear_instance_cache()


@pytest.fixture(scope="module")
def s3_client(s3):
    with local_cluster(2) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


def test_a_state_with_its_inputs_and_outputs_on_s3(s3, s3_client, tmp_path, monkeypatch):
    def read(folder):
        assert s3.exists(f"bucket/{folder}/_DENSETIDE_SUCCESS")
        return pd.read_parquet(f"bucket/{folder}", filesystem=s3)

    monkeypatch.chdir(tmp_path)
    s3.pipe_file("bucket/rows/a.parquet", FIRST[:300].to_parquet())
    s3.pipe_file("bucket/rows/b.parquet", FIRST[300:].to_parquet())
    s3.call_s3("put_object", Bucket="bucket", Key="labels/")  # a folder, as the console makes one
    state = "s3://bucket/state"
    options = "--state", state, "--scheduler", s3_client.scheduler.address, "--json"
    outputs = "--labels", "s3://bucket/labels/", "--changes", "s3://bucket/changes.parquet"
    assert densetide("refresh", "s3://bucket/rows", *SETTINGS, *options, *outputs).facts["inserted"] == 500
    reference = IncrementalDBSCAN(1.0, 5)
    reference.update(FIRST[["x", "y"]], FIRST.id)

    s3_client.run(lambda: S3FileSystem().ls("bucket/state"))  # now the workers remember a listing
    s3.pipe_file("bucket/second.parquet", SECOND.to_parquet())
    s3.pipe_file("bucket/gone.txt", b"1\n2\n")
    delete = "--delete", "s3://bucket/gone.txt"
    facts = densetide("refresh", "s3://bucket/second.parquet", *delete, *options, *outputs).facts
    changes = reference.update(SECOND[["x", "y"]], SECOND.id, delete=[1, 2]).to_arrow().to_pandas()
    expected = by_id(reference.assignments().ids, reference.assignments().labels)

    assert (facts["inserted"], facts["deleted"], facts["rows"]) == (100, 2, 598)
    labels, moved = read("labels"), read("changes.parquet")
    assert len(labels) == 598 and by_id(labels.id, labels.cluster) == expected
    assert by_id(moved.id, moved.after) == by_id(changes.id, changes.after)
    rows = PartitionedDBSCAN(state).assignments().compute(scheduler=s3_client)
    assert by_id(rows.id, rows.cluster) == expected
    info = densetide("info", state, "--json").facts
    assert (info["rows"], info["bytes"]) == (598, s3.du("bucket/state"))
    assert set(Folder(state).names()) == needed_files(FolderStore(Folder(state)))
    assert not list(tmp_path.iterdir())

    densetide("undo", state, "--scheduler", s3_client.scheduler.address, "--labels", "undone.csv")
    first, undone = IncrementalDBSCAN(1.0, 5).fit(FIRST[["x", "y"]]), pd.read_csv("undone.csv")
    assert by_id(undone.id, undone.cluster) == by_id(FIRST.id, first.labels_)
    assert [run["kind"] for run in densetide("history", state, "--json").facts["runs"]] == [
        "refresh",
        "refresh",
        "undo",
    ]


def test_only_one_of_two_runs_creates_a_manifest(s3, s3_client, monkeypatch):
    model = PartitionedDBSCAN("s3://bucket/race", 1.0, columns=["x", "y"], id="id", scheduler=s3_client)
    model.update(FIRST)
    fs = Folder(model.state).fs
    create = fs.pipe_file

    def overtaken(*arguments, **options):
        monkeypatch.undo()
        with ThreadPoolExecutor() as rival:
            rival.submit(model.update, SECOND).result()
        create(*arguments, **options)

    monkeypatch.setattr(fs, "pipe_file", overtaken)
    with pytest.raises(ValueError, match="another densetide run changed"):
        model.update(scatter(2, 1000, 1010))
    assert sorted(model.assignments().compute(scheduler="sync").id) == list(range(600))


@pytest.mark.parametrize("place", ["--state", "--labels", "--delete", "input", "info"])
@pytest.mark.parametrize(
    "url", ["s3://AKIAWALRUS:Walrus/9@bucket/x.csv", "s3://bucket/x.csv?X-Amz-Signature=Walrus9"]
)
def test_a_key_in_a_url_is_never_printed(s3, tmp_path, place, url):
    FIRST.to_parquet(rows := tmp_path / "rows.parquet")
    # With no --id, even a run that accepts the URL stops before it needs a cluster.
    refresh = ["refresh", rows, "--columns", "x,y", "--state", tmp_path / "state", "--scheduler", "local"]
    commands = {"info": ["info", url], "input": [*refresh, url]}
    result = densetide(*commands.get(place, [*refresh, place, url]))
    assert result.code and "walrus" not in (result.out + result.err).lower()


def test_a_store_that_does_not_answer_gives_one_message(s3, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
        monkeypatch.setattr(S3FileSystem, "cachable", False)
        monkeypatch.setattr(S3FileSystem, "retries", 1)
        result = densetide("info", "s3://bucket/state")
    assert result.code and "s3://bucket/state: Could not connect" in result.err
