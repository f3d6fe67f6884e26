"""A Kafka topic as a stream's output."""

import time
from typing import Any, Self

import pyarrow as pa

from densetide.io.encode import encode_json_lines
from densetide.io.kafka import IDLE_SECONDS, TRANSIENT, Client, read_settings

_DELIVERY_SECONDS = 60
_KEYS_IN_FLIGHT = 100_000


class TopicAppender:
    """Sends each row as one JSON message, keyed by its ``id`` if it has one."""

    def __init__(self, url: str, config_file: str | None) -> None:
        self._failed: list[tuple[Any, Any]] = []  # an error, and the message that met it
        self._newest: dict[bytes | None, bytes] = {}  # each key's last message since the checkpoint
        defaults = {
            "enable.idempotence": True,
            "message.timeout.ms": _DELIVERY_SECONDS * 1000,
            "partitioner": "murmur2_random",  # as Java's clients do, so that topics can be joined by key
        }
        fixed = {"delivery.report.only.error": True, "on_delivery": self._note_delivery}
        self._client = Client("Producer", url, defaults | read_settings(config_file) | fixed)
        # Brokers call a topic unknown while they are still creating it for this producer.
        self._client.transient = TRANSIENT | {"UNKNOWN_TOPIC_OR_PART"}
        self._client.patiently(self._client.describe)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if error is None:
            self.checkpoint()

    def _note_delivery(self, error: Any, message: Any) -> None:
        if error is not None:
            self._failed.append((error, message))

    def write(self, table: pa.Table) -> None:
        ids = table["id"].to_pylist() if "id" in table.column_names else [None] * table.num_rows
        keys = [None if each is None else str(each).encode() for each in ids]
        messages = list(zip(keys, encode_json_lines(table).splitlines(), strict=True))
        self._newest.update(messages)
        self._send(messages)
        if self._failed or len(self._newest) > _KEYS_IN_FLIGHT:
            self.checkpoint()

    def _send(self, messages: list[tuple[bytes | None, bytes]]) -> None:
        producer, topic = self._client.handle, self._client.topic
        with self._client.plain_errors():
            for key, value in messages:
                try:
                    producer.produce(topic, value, key)
                except BufferError:  # the client's queue is full
                    producer.flush()
                    if self._has_lasting_failure():
                        raise self._undelivered() from None
                    producer.produce(topic, value, key)
            producer.poll(0)

    def checkpoint(self) -> dict[str, Any]:
        """Wait until the brokers have everything, so that a saved state is never ahead of its labels."""
        deadline = time.monotonic() + _DELIVERY_SECONDS
        while True:
            with self._client.plain_errors():
                self._client.handle.flush()
            if not self._failed:
                self._newest.clear()
                return {}
            if time.monotonic() > deadline or self._has_lasting_failure():
                raise self._undelivered()
            time.sleep(IDLE_SECONDS)
            self._send_again()

    def _send_again(self) -> None:
        """The client gives up on some errors that Kafka calls retriable, such as NETWORK_EXCEPTION."""
        messages = [(message.key(), message.value()) for _, message in self._failed]
        self._failed = []
        # A key's last message must stay its newest, even if that one was delivered meanwhile.
        overtaken = [key for key, value in dict(messages).items() if key and value != self._newest[key]]
        self._send(messages + [(key, self._newest[key]) for key in overtaken])

    def _has_lasting_failure(self) -> bool:
        return any(error.name() not in TRANSIENT for error, _ in self._failed)

    def _undelivered(self) -> ValueError:
        error, _ = self._failed[-1]
        return ValueError(self._client.explain(f"a message was not delivered ({error.str()})"))
