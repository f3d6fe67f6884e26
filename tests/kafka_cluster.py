"""librdkafka's test cluster, which speaks Kafka's protocol on loopback and can be told to fail."""

import ctypes
import json
from contextlib import closing

import numpy as np
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition, cimpl

PRODUCE, FETCH, LIST_OFFSETS = 0, 1, 2  # the protocol's numbers for its requests

_LIBRARY = ctypes.CDLL(cimpl.__file__)  # Python has no binding for the test cluster's controls


def _call(name, *arguments, returns=ctypes.c_void_p):
    function = getattr(_LIBRARY, f"rd_kafka_{name}")
    function.restype = returns
    result = function(*(each.encode() if isinstance(each, str) else each for each in arguments))
    return ctypes.c_void_p(result) if returns is ctypes.c_void_p else result


class Broker:
    """Two brokers, and a topic ``points`` whose partitions the first one leads."""

    partitions = 4

    def __init__(self):
        settings = _call("conf_new")
        _call("conf_set", settings, "log_level", "0", None, ctypes.c_size_t(0))
        self._owner = _call("new", 0, settings, None, ctypes.c_size_t(0))
        self._cluster = _call("mock_cluster_new", self._owner, 2)
        assert self._cluster, "the test cluster did not start"
        self.host = _call("mock_cluster_bootstraps", self._cluster, returns=ctypes.c_char_p).decode()
        self.url = f"kafka://{self.host}/points"
        self.create("points")

    def close(self):
        self.producer = None
        _call("mock_cluster_destroy", self._cluster)
        _call("destroy", self._owner)

    def control(self, name, *arguments):
        """Call ``rd_kafka_mock_<name>``."""
        return _call(f"mock_{name}", self._cluster, *arguments, returns=ctypes.c_int)

    def create(self, topic):
        assert not self.control("topic_create", topic, self.partitions, 1)
        for partition in range(self.partitions):
            self.control("partition_set_leader", topic, partition, 1)
        self.producer = self.new_producer()

    def new_producer(self, **settings):
        return Producer({"bootstrap.servers": self.host, "log_level": 0} | settings)

    def expire(self, partition, before):
        """Do what retention does."""
        assert not self.control("partition_delete_records", "points", partition, ctypes.c_int64(before))

    def fail(self, request, *codes):
        """Answer the next requests of one kind with these errors."""
        errors = (ctypes.c_int * len(codes))(*codes)
        self.control("push_request_errors_array", request, ctypes.c_size_t(len(codes)), errors)

    def send(self, ids, partitions=None):
        places = np.random.default_rng(ids[0]).normal(size=(len(ids), 2)).tolist()
        for key, (x, y) in zip(ids, places, strict=True):
            message = json.dumps({"id": key, "x": x, "y": y})
            self.producer.produce("points", message, partition=key % (partitions or self.partitions))
        assert not self.producer.flush(30)

    def messages(self, topic):
        settings = {"bootstrap.servers": self.host, "group.id": "test", "enable.partition.eof": True}
        with closing(Consumer(settings)) as consumer:
            consumer.assign([TopicPartition(topic, at, OFFSET_BEGINNING) for at in range(self.partitions)])
            messages, ended = [], 0
            while ended < self.partitions:
                message = consumer.poll(30)
                ended += message.error() is not None
                messages += [] if message.error() else [message]
            return messages

    def read(self, topic):
        return [(message.key(), json.loads(message.value())) for message in self.messages(topic)]
