"""The real client against librdkafka's test cluster, which speaks Kafka's protocol on loopback."""

import json
import socket
import subprocess
import time
from contextlib import closing

import numpy as np
import pyarrow as pa
import pytest
from commands import COMMAND, densetide, read_csv
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

from densetide.core.state import load_state
from densetide.io import Dialect, Layout, kafka

OPTIONS = ["--id", "id", "--columns", "x,y", "--eps", "0.5", "--min-weight", "3"]
LAYOUT = Layout(("x", "y"), "id")


class Broker:
    """The test cluster lives as long as the producer that made it."""

    def __init__(self):
        self.producer = Producer({"test.mock.num.brokers": 1, "log_level": 0})
        [found] = self.producer.list_topics(timeout=30).brokers.values()
        self.host = f"{found.host}:{found.port}"
        self.url = f"kafka://{self.host}/points"
        self.partitions = len(self.producer.list_topics("points", 30).topics["points"].partitions)

    def send(self, ids, partitions=None):
        places = np.random.default_rng(ids[0]).normal(size=(len(ids), 2)).tolist()
        for key, (x, y) in zip(ids, places, strict=True):
            message = json.dumps({"id": key, "x": x, "y": y})
            self.producer.produce("points", message, partition=key % (partitions or self.partitions))
        assert not self.producer.flush(30)

    def read(self, topic):
        settings = {"bootstrap.servers": self.host, "group.id": "test", "enable.partition.eof": True}
        with closing(Consumer(settings)) as consumer:
            consumer.assign([TopicPartition(topic, at, OFFSET_BEGINNING) for at in range(self.partitions)])
            messages, ended = [], 0
            while ended < self.partitions:
                message = consumer.poll(30)
                ended += message.error() is not None
                messages += [] if message.error() else [(message.key(), json.loads(message.value()))]
            return messages


@pytest.fixture
def broker():
    broker = Broker()
    yield broker
    del broker.producer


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
    other = Broker()
    other.send(range(30))
    assert take(other.url, 30, position)[0] == list(range(30))


def test_messages_lost_to_retention_are_an_error_unless_allowed(broker, tmp_path):
    broker.send(range(10), partitions=1)
    _, position = take(broker.url, 10)
    for key in range(10, 22):  # more than the test cluster keeps
        broker.producer.produce(
            "points", json.dumps({"id": key, "x": 0, "y": 0, "pad": "." * 900_000}), partition=0
        )
        broker.producer.flush(30)
    with pytest.raises(ValueError, match="partition 0 no longer holds the next message"):
        take(broker.url, 1, position)
    (config := tmp_path / "client").write_text("# go on\nauto.offset.reset = earliest\n")
    assert take(broker.url, 1, position, config)[0][0] > 10


def test_starting_at_the_end_misses_nothing_later(broker, tmp_path):
    (config := tmp_path / "client").write_text("auto.offset.reset=latest\n")
    broker.send(range(10))
    ids, position = take(broker.url, 0, None, config)
    broker.send(range(10, 20))
    assert not ids and take(broker.url, 10, position, config)[0] == list(range(10, 20))


@pytest.mark.filterwarnings("ignore:.*no broker answers")
def test_a_full_queue_waits_and_an_undelivered_label_fails_the_checkpoint(broker, tmp_path):
    (config := tmp_path / "client").write_text("queue.buffering.max.messages=10\nmessage.timeout.ms=3000\n")
    appender = kafka.TopicAppender(broker.url, config)
    appender.write(pa.table({"id": range(50)}))
    appender.checkpoint()
    assert len(broker.read("points")) == 50
    broker.producer = None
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
