"""The real client against librdkafka's test cluster, which speaks Kafka's protocol on loopback."""

import json
import socket
import subprocess
import threading
import time
from contextlib import closing

import pyarrow as pa
import pytest
from commands import COMMAND, densetide, read_csv
from confluent_kafka import KafkaError, murmur2
from kafka_cluster import FETCH, LIST_OFFSETS, PRODUCE, Broker

from densetide.core.state import load_state
from densetide.io import Dialect, Layout, kafka
from densetide.io.kafka_appender import TopicAppender

OPTIONS = ["--id", "id", "--columns", "x,y", "--eps", "0.5", "--min-weight", "3"]
LAYOUT = Layout(("x", "y"), "id")


@pytest.fixture
def broker():
    with closing(Broker()) as broker:
        yield broker


@pytest.fixture
def config(tmp_path):
    def write(settings):
        (path := tmp_path / "client").write_text(settings)
        return path

    return write


def drain(url, *options):
    return densetide("stream", url, *OPTIONS, "--idle-exit", "1", *options)


def take(url, count, resume=None, config=None):
    """The ids of the next messages, and the position after them."""
    ids, deadline = [], time.monotonic() + 60
    with closing(kafka.follow_topic(url, LAYOUT, Dialect(), resume, config)) as blocks:
        for block in blocks:
            ids += list(block.rows.ids)
            if len(ids) >= count or time.monotonic() > deadline:
                break
    return sorted(ids), json.loads(json.dumps(block.position))


def catch_up(url, resume=None, config=None):
    """The ids of all waiting messages, and the position after them."""
    ids = []
    with closing(kafka.follow_topic(url, LAYOUT, Dialect(), resume, config)) as blocks:
        for block in blocks:
            ids += list(block.rows.ids)
            if not len(block.rows):
                return sorted(ids), json.loads(json.dumps(block.position))
    raise AssertionError("a topic has no end")


def test_labels_go_to_a_topic_and_bad_messages_are_left_out(broker):
    broker.send(range(300))
    for bad in (b"{oops", None, b'{"id": 1, "x": "north", "y": 0}'):
        broker.producer.produce("points", bad, partition=0)
    broker.producer.flush(30)
    outputs = ["--labels", f"kafka://{broker.host}/labels", "--events", f"kafka://{broker.host}/events"]
    result = drain(broker.url, *outputs, "--json")
    assert (result.facts["learned"], result.facts["bad"]) == (300, 3)
    assert "points, partition 0, offset 77, column 'x'" in result.err
    labels = broker.read("labels")
    assert sorted(int(key) for key, _ in labels) == list(range(300))
    assert all(list(row) == ["id", "cluster", "score"] and row["id"] == key.decode() for key, row in labels)
    assert sum(event["kind"] == "born" for _, event in broker.read("events")) == result.facts["born"] > 0


def test_labels_go_to_standard_output(broker):
    broker.send(range(50))
    assert len(drain(broker.url).out.splitlines()) == 51


@pytest.mark.parametrize("checkpoint", [0, 0.3, 1000])
def test_after_a_kill_each_message_is_learned_once(broker, tmp_path, checkpoint):
    state, labels = tmp_path / "state", tmp_path / "labels.csv"
    options = ["--state", str(state), "--labels", str(labels)]
    broker.send(range(100))
    assert drain(broker.url, *options).code == 0
    sent, size = 100, labels.stat().st_size
    with subprocess.Popen(
        [*COMMAND, "stream", broker.url, *options, "--checkpoint", str(checkpoint)]
    ) as child:
        try:
            while labels.stat().st_size < size + 4000 and child.poll() is None:
                broker.send(range(sent, sent + 20))
                sent += 20
                time.sleep(0.05)
        finally:
            child.kill()
    broker.send(range(sent, sent + 100))
    assert drain(broker.url, *options, "--json").facts["rows"] == sent + 100
    assert sorted(int(row["id"]) for row in read_csv(labels)) == list(range(sent + 100))
    [offsets] = load_state(state).facts["notes"]["positions"]["kafka:points"]["offsets"].values()
    assert sum(offsets.values()) == sent + 100


def test_the_place_follows_the_kafka_cluster_not_its_address(broker):
    broker.send(range(10))
    _, position = take(broker.url, 10)
    broker.send(range(10, 20))
    twice = broker.url.replace(broker.host, f"{broker.host},{broker.host}")
    assert kafka.topic_key(twice) == kafka.topic_key(broker.url)
    assert take(twice, 10, position)[0] == list(range(10, 20))
    with closing(Broker()) as other:
        other.send(range(30))
        assert take(other.url, 30, position)[0] == list(range(30))


@pytest.mark.parametrize("settings", ["", "auto.offset.reset=latest"])
def test_what_retention_leaves_is_never_skipped(broker, tmp_path, config, settings):
    options = "--state", tmp_path / "state", "--json", "--kafka-config"
    broker.send(range(10), partitions=1)
    learned = drain(broker.url, *options, config(settings)).facts["rows"]
    assert learned == (0 if settings else 10)
    broker.send(range(10, 20), partitions=1)
    broker.send(range(20, 1010), partitions=1)
    broker.expire(0, before=20)
    refused = drain(broker.url, *options, config(settings))
    assert refused.code and "partition 0 no longer holds the next message" in refused.err
    allowed = drain(broker.url, *options, config("# go on\nauto.offset.reset = earliest\n"))
    assert allowed.facts["rows"] == learned + 990


def test_latest_does_not_apply_to_a_state_that_has_read_the_topic(broker, config):
    latest = config("auto.offset.reset=latest")
    _, position = catch_up(broker.url)
    broker.send(range(20))
    assert take(broker.url, 20, position, latest)[0] == list(range(20))
    [cluster] = position["offsets"]
    for offsets in ({cluster: {}}, {cluster: {"0": 0}}, {"another cluster": {"0": 7}}):  # unseen partitions
        assert take(broker.url, 20, {"offsets": offsets}, latest)[0] == list(range(20))


def test_a_loss_is_noticed_in_a_partition_that_was_empty(broker):
    _, position = catch_up(broker.url)
    broker.send(range(5), partitions=1)
    broker.send(range(5, 10), partitions=1)
    broker.expire(0, before=5)
    with pytest.raises(ValueError, match="partition 0 no longer holds"):
        take(broker.url, 1, position)


def test_a_transaction_marker_is_no_lost_message(broker):
    plain = broker.producer
    broker.producer = broker.new_producer(**{"transactional.id": "test"})
    broker.producer.init_transactions(30)
    broker.producer.begin_transaction()
    broker.send(range(5), partitions=1)
    broker.producer.commit_transaction(30)
    ids, position = catch_up(broker.url)
    broker.producer = plain
    broker.send(range(5, 10), partitions=1)
    broker.expire(0, before=6)  # five messages and their marker
    assert ids + take(broker.url, 5, position)[0] == list(range(10))


def remake(broker):
    broker.control("topic_delete", "points")
    broker.create("points")


@pytest.mark.parametrize("count", [8, 100])
def test_a_topic_that_was_made_again_is_read_from_its_start(broker, tmp_path, count):
    broker.control("set_controller_id", 1)
    options = "--state", tmp_path / "state", "--json"
    broker.send(range(40))
    assert drain(broker.url, *options).facts["learned"] == 40
    remake(broker)
    broker.send(range(40, 40 + count))
    result = drain(broker.url, *options)
    assert result.facts["learned"] == count and "made again" in result.err


def test_a_topic_that_is_made_again_during_a_run(broker):
    broker.control("set_controller_id", 1)
    broker.send(range(40))
    ids, deadline = [], time.monotonic() + 60
    with closing(kafka.follow_topic(broker.url, LAYOUT, Dialect(), None, None)) as blocks:
        while len(ids) < 40:
            ids += list(next(blocks).rows.ids)
        remake(broker)
        broker.send(range(40, 140))
        with pytest.warns(UserWarning, match="made again"):
            while len(ids) < 140 and time.monotonic() < deadline:
                ids += list(next(blocks).rows.ids)
    assert sorted(ids) == list(range(140))


def test_without_topic_ids_an_offset_past_the_end_is_refused(broker, config):
    broker.send(range(40))
    _, position = catch_up(broker.url)
    remake(broker)
    broker.send(range(8))
    with pytest.raises(ValueError, match="deleted and made again"):
        take(broker.url, 8, position, config("auto.offset.reset=latest"))


@pytest.mark.parametrize("code", ["REQUEST_TIMED_OUT", "NETWORK_EXCEPTION", "LEADER_NOT_AVAILABLE"])
def test_transient_errors_do_not_end_a_run(broker, code):
    broker.send(range(40))
    for request in (LIST_OFFSETS, FETCH, PRODUCE):
        broker.fail(request, *[getattr(KafkaError, code)] * 2)
    assert drain(broker.url, "--labels", f"kafka://{broker.host}/labels", "--json").facts["learned"] == 40
    assert sorted(int(key) for key, _ in broker.read("labels")) == list(range(40))


@pytest.mark.parametrize(
    ("topic", "code"),
    [
        ("points", "LEADER_NOT_AVAILABLE"),
        ("labels", "LEADER_NOT_AVAILABLE"),
        ("labels", "UNKNOWN_TOPIC_OR_PART"),
    ],
)
def test_a_new_topic_is_waited_for(broker, topic, code):
    broker.create("labels")
    broker.send(range(40))
    broker.control("topic_set_error", topic, getattr(KafkaError, code))
    ready = threading.Timer(1.5, broker.control, ["topic_set_error", topic, 0])
    ready.start()
    try:
        with TopicAppender(f"kafka://{broker.host}/labels", None) as appender:
            appender.write(pa.table({"id": take(broker.url, 40)[0]}))
    finally:
        ready.join()
    assert len(broker.read("labels")) == 40


def test_a_label_that_is_sent_again_does_not_hide_a_newer_one(broker, config):
    broker.fail(PRODUCE, KafkaError.NETWORK_EXCEPTION)
    with TopicAppender(broker.url, config("batch.num.messages=1")) as appender:
        appender.write(pa.table({"id": [7, 7], "cluster": [1, 2]}))
    clusters = [row["cluster"] for _, row in broker.read("points")]
    assert set(clusters) == {1, 2} and clusters[-1] == 2


def test_a_lasting_error_ends_the_run(broker):
    broker.send(range(40))
    broker.fail(FETCH, KafkaError.TOPIC_AUTHORIZATION_FAILED)
    result = drain(broker.url)
    assert result.code and "authorization failed" in result.err


def test_keys_go_to_the_partitions_that_java_picks(broker):
    with TopicAppender(broker.url, None) as appender:
        appender.write(pa.table({"id": range(100)}))
    placed = {message.key(): message.partition() for message in broker.messages("points")}
    assert placed == {key: murmur2(key, broker.partitions) for key in (b"%d" % n for n in range(100))}


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(kafka, "_PATIENCE_SECONDS", 3, raising=False)


def test_a_leader_that_goes_down_stalls_the_topic_until_it_is_back(broker, impatient):
    def wait_for(condition):
        deadline = time.monotonic() + 30
        while not condition(block := next(blocks)):
            assert time.monotonic() < deadline
        return block

    with closing(kafka.follow_topic(broker.url, LAYOUT, Dialect(), None, None)) as blocks:
        wait_for(lambda block: not block.stalled)
        broker.control("broker_set_down", 2)
        broker.control("partition_set_leader", "points", 3, 2)
        assert "partition 3 could not be read" in wait_for(lambda block: block.stalled).stalled
        broker.control("partition_set_leader", "points", 3, 1)
        broker.send([3])
        assert list(wait_for(lambda block: len(block.rows)).rows.ids) == [3]
        wait_for(lambda block: not block.stalled)


def test_idle_exit_fails_while_a_leader_is_down(broker, tmp_path, impatient):
    options = "--state", tmp_path / "state", "--json"
    broker.send(range(40))
    broker.control("partition_set_leader", "points", 3, 2)
    broker.control("broker_set_down", 2)
    result = drain(broker.url, *options)
    assert result.code and "partition 3 could not be read" in result.err
    broker.control("broker_set_up", 2)
    facts = drain(broker.url, *options).facts
    assert (facts["learned"], facts["rows"]) == (10, 40)


@pytest.mark.parametrize(
    ("encoding", "good", "strays"),
    [
        ("cp1252", "é", [b"\x81", b"\x8d"]),
        ("ascii", "e", [b"\xe9", b"\xe8"]),
        ("utf-16-le", "é", [b"\x00\xd8", b"\x01\xd8"]),
    ],
)
def test_bytes_that_the_encoding_lacks_make_a_bad_message(broker, encoding, good, strays):
    before, after = '{"id": "a'.encode(encoding), '", "x": 0, "y": 0}'.encode(encoding)
    for letter in (*strays, good.encode(encoding)):
        broker.producer.produce("points", before + letter + after, partition=0)
    broker.producer.flush(30)
    result = drain(broker.url, "--encoding", encoding)
    assert [line.partition(",")[0] for line in result.out.splitlines()] == ["id", f"a{good}"]
    assert "offset 0" in result.err and "offset 1" in result.err


def test_starting_at_the_end_misses_nothing_later(broker, tmp_path):
    (config := tmp_path / "client").write_text("auto.offset.reset=latest\n")
    broker.send(range(10))
    ids, position = take(broker.url, 0, None, config)
    broker.send(range(10, 20))
    assert not ids and take(broker.url, 10, position, config)[0] == list(range(10, 20))


@pytest.mark.filterwarnings("ignore:.*no broker answers")
def test_a_full_queue_waits_and_an_undelivered_label_fails_the_checkpoint(broker, tmp_path):
    (config := tmp_path / "client").write_text("queue.buffering.max.messages=10\nmessage.timeout.ms=3000\n")
    appender = TopicAppender(broker.url, config)
    appender.write(pa.table({"id": range(50)}))
    appender.checkpoint()
    assert len(broker.read("points")) == 50
    broker.control("broker_set_down", -1)
    appender.write(pa.table({"id": [1]}))
    with pytest.raises(ValueError, match="was not delivered"):
        appender.checkpoint()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("sasl.password Walrus9", "line 1: expected key=value"),
        ("sasl.pasword=Walrus9", 'No such configuration property: "sasl.pasword"'),
        (
            "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\nsasl.username=me\nsasl.password=Walrus9",
            "SASL",  # the test cluster has none, so this shows that the client tried
        ),
    ],
)
def test_settings_come_from_a_file_and_are_never_shown(broker, tmp_path, monkeypatch, settings, message):
    monkeypatch.setattr(kafka, "ANSWER_SECONDS", 2)
    (config := tmp_path / "client").write_text(settings)
    result = drain(broker.url, "--kafka-config", config)
    assert result.code and message in result.err and "Walrus9" not in result.err


def test_a_bad_url_and_an_absent_broker(monkeypatch):
    monkeypatch.setattr(kafka, "ANSWER_SECONDS", 1)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{deaf.getsockname()[1]}"
        assert "no broker answered" in drain(f"kafka://{host}/points").err
        for url in (f"kafka://{host}", f"kafka://me:Walrus9@{host}/points"):
            error = drain(url).err
            assert "kafka://HOST" in error and "Walrus9" not in error
