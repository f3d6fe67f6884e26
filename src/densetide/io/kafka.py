"""Kafka topics as a stream's input and outputs. Offsets live in the state, never on the broker."""

import re
import time
import warnings
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import pyarrow as pa

from densetide.core.errors import import_extra
from densetide.io.encode import encode_json_lines
from densetide.io.messages import rows_from_messages
from densetide.io.rows import Block, Dialect, Layout

ANSWER_SECONDS = 15.0
_IDLE_SECONDS, _DISCOVERY_SECONDS, _MESSAGES = 0.2, 30.0, 20_000


def _parse(url: str) -> tuple[str, str]:
    if not (match := re.fullmatch(r"kafka://([^/@\s]+)/([\w.-]+)", url, re.ASCII)):
        raise ValueError(  # without the URL, which may hold a password
            "a topic is named as kafka://HOST[:PORT][,HOST...]/TOPIC; credentials go in --kafka-config"
        )
    return match[1], match[2]


def topic_key(url: str) -> str:
    """Without the hosts, so that reaching the same brokers by another address keeps the place."""
    return f"kafka:{_parse(url)[1]}"


def _read_settings(path: str | None) -> dict[str, str]:
    settings = {}
    for number, line in enumerate(Path(path).read_text("utf-8-sig").splitlines() if path else [], 1):
        if line.strip() and not line.lstrip().startswith("#"):
            name, equals, value = line.partition("=")
            if not equals or not re.fullmatch(r"[\w.]+", name.strip()):
                raise ValueError(f"{path}, line {number}: expected key=value")
            settings[name.strip()] = value.strip()
    return settings


class _Client:
    """A consumer or a producer for one topic."""

    def __init__(self, kind: str, url: str, settings: dict[str, Any]) -> None:
        self.kafka, self.url = import_extra("confluent_kafka", "kafka"), url
        hosts, self.topic = _parse(url)
        self._secrets = [text for name, text in settings.items() if re.search("password|secret|jaas", name)]
        self._trouble, self._connected = "", False
        fixed = {"bootstrap.servers": hosts, "error_cb": self._note}
        with self.plain_errors():
            self.handle = getattr(self.kafka, kind)({"log_level": 0} | settings | fixed)

    def _note(self, error: Any) -> None:
        """The client retries by itself, so trouble is only kept to explain a later failure."""
        if error.code() != self.kafka.KafkaError._ALL_BROKERS_DOWN:
            self._trouble = error.str()
        elif self._connected:
            warnings.warn(f"{self.url}: no broker answers; still trying", stacklevel=1)

    def failure(self, problem: str) -> ValueError:
        for secret in filter(None, self._secrets):
            problem = problem.replace(secret, "***")
        return ValueError(f"{self.url}: {problem}")

    @contextmanager
    def plain_errors(self) -> Iterator[None]:
        try:
            yield
        except self.kafka.KafkaException as error:
            raise self.failure(error.args[0].str()) from None

    def describe(self) -> tuple[str, list[int]]:
        """The Kafka cluster's id, and the topic's partitions."""
        try:
            found = self.handle.list_topics(self.topic, timeout=ANSWER_SECONDS)
        except self.kafka.KafkaException as error:
            if not self._connected:  # nothing is assigned yet, so this only collects the reason
                self.handle.poll(0)
            raise self.failure(f"no broker answered ({self._trouble or error.args[0].str()})") from None
        if problem := found.topics[self.topic].error:
            raise self.failure(problem.str())
        self._connected = True
        return found.cluster_id or "", sorted(found.topics[self.topic].partitions)


class _Reader(_Client):
    """Reads every partition, outside any consumer group: one model must see all the messages."""

    def __init__(self, url: str, settings: dict[str, Any], saved: dict[str, dict[str, int]]) -> None:
        fixed = {"enable.auto.commit": False, "enable.partition.eof": True}
        defaults = {"group.id": "densetide", "auto.offset.reset": "error", "fetch.queue.backoff.ms": 20}
        super().__init__("Consumer", url, defaults | settings | fixed)
        self._skips_backlog = settings.get("auto.offset.reset") in ("latest", "largest", "end")
        self._saved = {cluster: dict(offsets) for cluster, offsets in saved.items()}
        self._assigned: set[int] = set()
        self.answered = False

    def assign_new_partitions(self) -> None:
        cluster, partitions = self.describe()
        self._offsets = offsets = self._saved.setdefault(cluster, {})
        place, from_end = self.kafka.TopicPartition, self._skips_backlog and not (offsets or self._assigned)
        for number in set(partitions) - self._assigned:
            if from_end:  # noted at once, or a restart would skip what came meanwhile
                ends = self.handle.get_watermark_offsets(place(self.topic, number), ANSWER_SECONDS)
                offsets[str(number)] = ends[1]
            start = offsets.get(str(number), self.kafka.OFFSET_BEGINNING)
            self.handle.incremental_assign([place(self.topic, number, start)])
            self._assigned.add(number)

    def take(self) -> list[Any]:
        messages, codes = [], self.kafka.KafkaError
        for message in self.handle.consume(_MESSAGES, _IDLE_SECONDS):
            self.answered = True
            if (error := message.error()) is None:
                messages.append(message)
                self._offsets[str(message.partition())] = message.offset() + 1
            elif error.code() == codes._AUTO_OFFSET_RESET:
                raise self.failure(
                    f"partition {message.partition()} no longer holds the next message to learn. To go on "
                    "with what is left, put auto.offset.reset=earliest in the --kafka-config file"
                )
            elif error.code() != codes._PARTITION_EOF:
                raise self.failure(error.str())
        return messages

    def position(self) -> dict[str, Any]:
        """Offsets mean something only in their own Kafka cluster, so they are kept under its id."""
        return {"offsets": {cluster: dict(offsets) for cluster, offsets in self._saved.items()}}


def follow_topic(
    url: str, layout: Layout, dialect: Dialect, resume: dict[str, Any] | None, config_file: str | None
) -> Generator[Block, None, None]:
    """Blocks of JSON messages without end, and empty ones while idle. ``resume`` is a block's position."""
    reader = _Reader(url, _read_settings(config_file), (resume or {}).get("offsets", {}))
    with reader.plain_errors(), closing(reader.handle):
        reader.assign_new_partitions()
        began = looked = time.monotonic()
        while True:
            messages = reader.take()
            if reader.answered or time.monotonic() - began > ANSWER_SECONDS:  # connecting is not idling
                yield _block(messages, layout, dialect, reader)
            if time.monotonic() - looked > _DISCOVERY_SECONDS:
                with suppress(ValueError):  # the brokers may be back by the next look
                    reader.assign_new_partitions()
                looked = time.monotonic()


def _block(messages: list[Any], layout: Layout, dialect: Dialect, reader: _Reader) -> Block:
    def where(row: int) -> str:
        return f"{reader.topic}, partition {messages[row].partition()}, offset {messages[row].offset()}"

    block = rows_from_messages([message.value() for message in messages], layout, dialect, where)
    block.position = reader.position()
    return block


class TopicAppender:
    """Sends each row as one JSON message, keyed by its ``id`` if it has one."""

    def __init__(self, url: str, config_file: str | None) -> None:
        self._lost: list[str] = []
        defaults = {"enable.idempotence": True, "message.timeout.ms": 60_000}
        fixed = {"delivery.report.only.error": True, "on_delivery": self._note_delivery}
        self._client = _Client("Producer", url, defaults | _read_settings(config_file) | fixed)
        self._client.describe()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if error is None:
            self.checkpoint()

    def _note_delivery(self, error: Any, _: Any) -> None:
        if error is not None and not self._lost:
            self._lost.append(error.str())

    def write(self, table: pa.Table) -> None:
        producer, topic = self._client.handle, self._client.topic
        keys = table["id"].to_pylist() if "id" in table.column_names else [None] * table.num_rows
        with self._client.plain_errors():
            for key, line in zip(keys, encode_json_lines(table).splitlines(), strict=True):
                arguments = (topic, line, None if key is None else str(key))
                try:
                    producer.produce(*arguments)
                except BufferError:  # the client's queue is full
                    self.checkpoint()
                    producer.produce(*arguments)
            producer.poll(0)

    def checkpoint(self) -> dict[str, Any]:
        """Wait until the brokers have everything, so that a saved state is never ahead of its labels."""
        with self._client.plain_errors():
            self._client.handle.flush()
        if self._lost:
            raise self._client.failure(f"a message was not delivered ({self._lost[0]})")
        return {}
