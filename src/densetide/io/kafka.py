"""A Kafka topic as a stream's input. Offsets live in the state, never on the broker."""

import re
import time
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import filterfalse
from pathlib import Path
from typing import Any, TypeVar

from densetide.core.errors import import_extra
from densetide.io.kafka_ends import PartitionEnds
from densetide.io.messages import rows_from_messages
from densetide.io.rows import Block, Dialect, Layout

Answer = TypeVar("Answer")

ANSWER_SECONDS = 15.0  # for the brokers to answer when a run starts
_PATIENCE_SECONDS = 8.0  # for a partition to answer; within the 10 s that containers allow after SIGTERM
_DISCOVERY_SECONDS = 30.0
_LOOK_SECONDS = 1.0
IDLE_SECONDS = 0.2
_MESSAGES = 20_000

# Errors that pass by themselves. Any other may mean that the client has skipped messages.
TRANSIENT = {
    "_ALL_BROKERS_DOWN",
    "_RESOLVE",
    "_TIMED_OUT",
    "_TIMED_OUT_QUEUE",
    "_TRANSPORT",
    "_WAIT_COORD",
    "BROKER_NOT_AVAILABLE",
    "COORDINATOR_LOAD_IN_PROGRESS",
    "COORDINATOR_NOT_AVAILABLE",
    "FENCED_LEADER_EPOCH",
    "KAFKA_STORAGE_ERROR",
    "LEADER_NOT_AVAILABLE",
    "NETWORK_EXCEPTION",
    "NOT_COORDINATOR",
    "NOT_ENOUGH_REPLICAS",
    "NOT_LEADER_FOR_PARTITION",
    "OFFSET_NOT_AVAILABLE",
    "REPLICA_NOT_AVAILABLE",
    "REQUEST_TIMED_OUT",
    "THROTTLING_QUOTA_EXCEEDED",
    "UNKNOWN_LEADER_EPOCH",
}
_EARLIEST = ("earliest", "smallest", "beginning")
_LATEST = ("latest", "largest", "end")


def _parse(url: str) -> tuple[str, str]:
    if not (match := re.fullmatch(r"kafka://([^/@\s]+)/([\w.-]+)", url, re.ASCII)):
        raise ValueError(  # without the URL, which may hold a password
            "a topic is named as kafka://HOST[:PORT][,HOST...]/TOPIC; credentials go in --kafka-config"
        )
    return match[1], match[2]


def topic_key(url: str) -> str:
    """Without the hosts, so that reaching the same brokers by another address keeps the place."""
    return f"kafka:{_parse(url)[1]}"


def read_settings(path: str | None) -> dict[str, str]:
    settings = {}
    for number, line in enumerate(Path(path).read_text("utf-8-sig").splitlines() if path else [], 1):
        if line.strip() and not line.lstrip().startswith("#"):
            name, equals, value = line.partition("=")
            if not equals or not re.fullmatch(r"[\w.]+", name.strip()):
                raise ValueError(f"{path}, line {number}: expected key=value")
            settings[name.strip()] = value.strip()
    return settings


class _TransientError(ValueError):
    """Asking again may succeed."""


class Client:
    """A consumer or a producer for one topic."""

    transient = TRANSIENT

    def __init__(self, kind: str, url: str, settings: dict[str, Any]) -> None:
        self.kafka, self.url = import_extra("confluent_kafka", "kafka"), url
        hosts, self.topic = _parse(url)
        self._secrets = [
            text for name, text in settings.items() if re.search("password|passphrase|secret|jaas|pem", name)
        ]
        self._trouble, self._connected = "", False
        self._settings = {"log_level": 0} | settings | {"bootstrap.servers": hosts}
        with self.plain_errors():
            self.handle = getattr(self.kafka, kind)(self._settings | {"error_cb": self._note})

    def _note(self, error: Any) -> None:
        """The client retries by itself, so trouble is only kept to explain a later failure."""
        if error.code() != self.kafka.KafkaError._ALL_BROKERS_DOWN:
            self._trouble = error.str()
        elif self._connected:
            warnings.warn(f"{self.url}: no broker answers; still trying", stacklevel=1)

    def explain(self, problem: str) -> str:
        for secret in filter(None, self._secrets):
            problem = problem.replace(secret, "***")
        return f"{self.url}: {problem}"

    def failure(self, error: Any) -> ValueError:
        kind = _TransientError if error.name() in self.transient else ValueError
        return kind(self.explain(error.str()))

    @contextmanager
    def plain_errors(self) -> Iterator[None]:
        try:
            yield
        except self.kafka.KafkaException as error:
            raise self.failure(error.args[0]) from None

    def patiently(self, ask: Callable[[float], Answer]) -> Answer:
        """Call ``ask`` with the seconds that are left, until it gets past transient errors."""
        deadline = time.monotonic() + ANSWER_SECONDS
        while True:
            try:
                with self.plain_errors():
                    return ask(max(deadline - time.monotonic(), IDLE_SECONDS))
            except _TransientError:
                if time.monotonic() >= deadline:
                    raise
            time.sleep(IDLE_SECONDS)

    def describe(self, seconds: float) -> Any:
        """The metadata of the Kafka cluster and of the topic."""
        try:
            metadata = self.handle.list_topics(self.topic, timeout=seconds)
        except self.kafka.KafkaException as error:
            if not self._connected:  # nothing is assigned yet, so this only collects the reason
                self.handle.poll(0)
            reason = self._trouble or error.args[0].str()
            raise _TransientError(self.explain(f"no broker answered ({reason})")) from None
        if problem := metadata.topics[self.topic].error:
            raise self.failure(problem)
        self._connected = True
        return metadata


class _Reader(Client):
    """Reads every partition, outside any consumer group: one model must see all the messages."""

    def __init__(self, url: str, settings: dict[str, str], resume: dict[str, Any]) -> None:
        reset = settings.get("auto.offset.reset", "error").lower()
        if reset not in (*_EARLIEST, *_LATEST, "error"):
            raise ValueError(f"auto.offset.reset takes earliest, latest or error, not {reset!r}")
        defaults = {"group.id": "densetide", "fetch.queue.backoff.ms": 20, "fetch.wait.max.ms": 100}
        fixed = {
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            # Given "latest", the client would skip all that a partition holds whenever it lost its place.
            "auto.offset.reset": "earliest" if reset in _EARLIEST else "error",
        }
        super().__init__("Consumer", url, defaults | settings | fixed)
        self._skips_backlog = reset in _LATEST and not resume
        self._saved = {cluster: dict(offsets) for cluster, offsets in resume.get("offsets", {}).items()}
        self._topic_ids: dict[str, str] = dict(resume.get("topic_ids", {}))
        self._assigned: set[int] = set()
        self._admin: Any = None
        self._admin_rests_until = 0.0
        self.ends = PartitionEnds()

    def start(self) -> None:
        metadata = self.patiently(self.describe)
        partitions = metadata.topics[self.topic].partitions
        self._cluster = metadata.cluster_id or ""
        self._offsets = self._saved.setdefault(self._cluster, {})
        if metadata.controller_id in metadata.brokers:  # only a controller is asked for a topic's id
            self._admin = import_extra("confluent_kafka.admin", "kafka").AdminClient(self._settings)
        self._rewind_if_remade(_PATIENCE_SECONDS)
        if self._skips_backlog:  # noted at once, or a restart would skip what came meanwhile
            for partition in partitions:
                self._offsets[str(partition)] = self.patiently(partial(self._end_offset, partition))
        self._assign(partitions)
        self._discovered = time.monotonic()

    def _end_offset(self, partition: int, seconds: float) -> int:
        place = self.kafka.TopicPartition(self.topic, partition)
        return int(self.handle.get_watermark_offsets(place, seconds)[1])

    def _place(self, partition: int) -> Any:
        offset = self._offsets.get(str(partition), self.kafka.OFFSET_BEGINNING)
        return self.kafka.TopicPartition(self.topic, partition, offset)

    def _assign(self, partitions: Iterable[int]) -> None:
        if new := set(partitions) - self._assigned:
            self.handle.incremental_assign([self._place(partition) for partition in new])
            self.ends.await_end(new)
            self._assigned |= new

    def _discover(self) -> None:
        with suppress(_TransientError):  # the brokers may be back by the next look
            self._assign(self.describe(_LOOK_SECONDS).topics[self.topic].partitions)
        self._discovered = time.monotonic()

    def _topic_id(self, seconds: float) -> str | None:
        """None if the brokers do not tell it, as those before Kafka 2.8 cannot."""
        if self._admin is None or time.monotonic() < self._admin_rests_until:
            return None
        topics = self.kafka.TopicCollection([self.topic])
        try:
            found = self._admin.describe_topics(topics, request_timeout=seconds)[self.topic].result()
        except self.kafka.KafkaException:  # do not make every batch wait for a controller that is down
            self._admin_rests_until = time.monotonic() + _DISCOVERY_SECONDS
            return None
        return str(found.topic_id) if found.topic_id.get_most_significant_bits() else None

    def _rewind_if_remade(self, seconds: float) -> bool:
        """A topic that was deleted and made again has a new id, and the old offsets mean nothing in it."""
        topic_id = self._topic_id(seconds)
        if topic_id is None or self._topic_ids.setdefault(self._cluster, topic_id) == topic_id:
            return False
        warnings.warn(f"{self.url} was deleted and made again; reading it from its start", stacklevel=1)
        self._topic_ids[self._cluster] = topic_id
        self._offsets.clear()
        self.handle.unassign()
        self._assigned.clear()
        self.ends = PartitionEnds()
        self._assign(self.patiently(self.describe).topics[self.topic].partitions)
        return True

    def take(self) -> list[Any]:
        """The messages that have come, after a short wait."""
        if time.monotonic() - self._discovered > _DISCOVERY_SECONDS:
            self._discover()
        received = self.handle.consume(_MESSAGES, IDLE_SECONDS)
        if received and self._rewind_if_remade(_LOOK_SECONDS):
            return []
        last_events = {event.partition(): event for event in received if _has_offset(event)}
        for event in last_events.values():
            self._advance(event)
        for event in filterfalse(_has_offset, received):
            self._recover(event)
        messages = [event for event in received if event.error() is None]
        if not self.ends.unconfirmed:
            self._trouble = ""
        if not messages:
            self._ask_for_ends()
        return messages

    def _advance(self, last: Any) -> None:
        """Move past the last message or end-of-partition event of a partition."""
        partition = last.partition()
        if last.error() is None:
            self._offsets[str(partition)] = last.offset() + 1
            self.ends.saw_messages(partition)
        else:  # this offset is also past transaction markers, which are never delivered
            self._offsets[str(partition)] = last.offset()
            self.ends.saw_end(partition)

    def _recover(self, event: Any) -> None:
        error, partition = event.error(), event.partition()
        if error.name() in self.transient:
            self._trouble = error.str()
        elif error.name() != "_AUTO_OFFSET_RESET":
            raise self.failure(error)
        elif str(partition) not in self._offsets:  # no place was lost: the search for the start failed
            self.handle.incremental_unassign([self._place(partition)])
            self.handle.incremental_assign([self._place(partition)])
        else:
            raise ValueError(
                f"{self.url}: partition {partition} no longer holds the next message to learn, at offset "
                f"{self._offsets[str(partition)]}. If retention removed it, put auto.offset.reset=earliest "
                "in the --kafka-config file to go on with what is left. If the topic was deleted and made "
                "again, start a new state"
            )

    def _ask_for_ends(self) -> None:
        """After a seek, even to where it is, a partition reports its end again."""
        for partition in self.ends.withdraw_stale(self._assigned):
            self.handle.seek(self._place(partition))

    def stalled(self) -> str | None:
        if not self.ends.unconfirmed:
            return None
        first, *others = sorted(self.ends.unconfirmed)
        which = f"partition {first}" + (f" and {len(others)} more" if others else "")
        cause = self._trouble or "a leader may be down"
        return self.explain(f"{which} could not be read to the end, so messages may be waiting ({cause})")

    def position(self) -> dict[str, Any]:
        """Offsets mean something only in their own Kafka cluster, so they are kept under its id."""
        offsets = {cluster: dict(offsets) for cluster, offsets in self._saved.items()}
        return {"offsets": offsets, "topic_ids": dict(self._topic_ids)}


def _has_offset(event: Any) -> bool:
    return event.error() is None or event.error().name() == "_PARTITION_EOF"


def follow_topic(
    url: str, layout: Layout, dialect: Dialect, resume: dict[str, Any] | None, config_file: str | None
) -> Generator[Block, None, None]:
    """Blocks of JSON messages without end, and empty ones while idle. ``resume`` is a block's position."""
    reader = _Reader(url, read_settings(config_file), resume or {})
    with reader.plain_errors(), closing(reader.handle):
        reader.start()
        while True:
            messages = reader.take()
            # Waiting for an answer is not idling, unless the answer is overdue.
            is_waiting = reader.ends.unconfirmed and reader.ends.longest_silence() < _PATIENCE_SECONDS
            if messages or not is_waiting:
                yield _block(messages, layout, dialect, reader)


def _block(messages: list[Any], layout: Layout, dialect: Dialect, reader: _Reader) -> Block:
    def where(row: int) -> str:
        return f"{reader.topic}, partition {messages[row].partition()}, offset {messages[row].offset()}"

    block = rows_from_messages([message.value() for message in messages], layout, dialect, where)
    block.position = reader.position()
    block.stalled = reader.stalled()
    return block
