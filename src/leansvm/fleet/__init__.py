"""Many sensors that send almost nothing, and a hub that trains one model from them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from leansvm.fleet.admission import Limits
    from leansvm.fleet.hub import Hub
    from leansvm.fleet.hub_store import read_rows, status
    from leansvm.fleet.lines import LineReader
    from leansvm.fleet.mqtt import Broker
    from leansvm.fleet.sensor import Sensor
    from leansvm.fleet.services import HubService, SensorService
    from leansvm.fleet.simulation import simulate
    from leansvm.fleet.sources import Feed, Recording

__all__ = [
    "Broker",
    "Feed",
    "Hub",
    "HubService",
    "Limits",
    "LineReader",
    "Recording",
    "Sensor",
    "SensorService",
    "read_rows",
    "simulate",
    "status",
]

# Names load on first use, so that a hub's status does not wait for Numba or scikit-learn.
_HOMES = {
    "admission": ["Limits"],
    "hub": ["Hub"],
    "hub_store": ["read_rows", "status"],
    "lines": ["LineReader"],
    "mqtt": ["Broker"],
    "sensor": ["Sensor"],
    "services": ["HubService", "SensorService"],
    "simulation": ["simulate"],
    "sources": ["Feed", "Recording"],
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"leansvm.fleet.{module}"), name)
    raise AttributeError(f"module 'leansvm.fleet' has no attribute {name!r}")
