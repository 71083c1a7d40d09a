"""A hub's status for Prometheus."""

from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from leansvm.fleet.database import Folder
from leansvm.fleet.hub.store import status

_OF_THE_HUB = {
    "rows": "The stored rows.",
    "model_rows": "The rows of the model.",
    "rejected": "The rejected messages.",
    "accuracy": "The estimate of the model's accuracy, from 0 to 1.",
}
_OF_A_SENSOR = {
    "rows": "Its stored rows.",
    "bytes_up": "The bytes of its messages.",
    "bytes_down": "The bytes of the replies.",
    "last_heard": "When it was last heard, in seconds since 1970.",
    "budget": "Its budget in bytes.",
    "budget_used": "The bytes of that which it had used at its last report.",
    "accuracy": "The model's accuracy on its rows, from 0 to 1.",
    "disagrees": "1 if it is stuck, or if the model is clearly worse on its rows than on others.",
}


class _HubCollector(Collector):
    def __init__(self, state: Folder) -> None:
        self._state = state

    def collect(self) -> Iterator[Metric]:
        facts = status(self._state)
        for name, meaning in _OF_THE_HUB.items():
            yield GaugeMetricFamily(f"leansvm_{name}", meaning, facts[name])
        for name, meaning in _OF_A_SENSOR.items():
            family = GaugeMetricFamily(f"leansvm_sensor_{name}", meaning, labels=["sensor"])
            for sensor, own in facts["sensors"].items():
                if own[name] is not None:
                    family.add_metric([sensor], own[name])
            yield family


@contextmanager
def offered(state: Folder, address: str) -> Iterator[str]:
    """Serve the metrics at PORT on loopback, or at HOST:PORT, and yield their URL."""
    host, _, port = address.rpartition(":")
    if not port.isdecimal() or int(port) > 65535:
        raise ValueError(f"--metrics takes PORT or HOST:PORT, not {address!r}")
    (registry := CollectorRegistry()).register(_HubCollector(state))
    server, _ = start_http_server(int(port), (host := host or "127.0.0.1").strip("[]"), registry)
    try:
        yield f"http://{host}:{server.server_port}/metrics"
    finally:
        server.shutdown()
        server.server_close()
