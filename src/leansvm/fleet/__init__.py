"""Many sensors that send almost nothing, and a hub that trains one model from them."""

from typing import TYPE_CHECKING

from leansvm.exports import on_first_use

if TYPE_CHECKING:
    from leansvm.fleet.hub.admission import Limits
    from leansvm.fleet.hub.core import Hub
    from leansvm.fleet.hub.store import forget, read_rows, status
    from leansvm.fleet.mqtt import Broker
    from leansvm.fleet.sensor.core import Sensor
    from leansvm.fleet.sensor.lines import LineReader
    from leansvm.fleet.sensor.sources import Feed, Recording
    from leansvm.fleet.services import HubService, SensorService
    from leansvm.fleet.simulation.run import simulate

_HOMES = {
    "hub.admission": "Limits",
    "hub.core": "Hub",
    "hub.store": "forget read_rows status",
    "mqtt": "Broker",
    "sensor.core": "Sensor",
    "sensor.lines": "LineReader",
    "sensor.sources": "Feed Recording",
    "services": "HubService SensorService",
    "simulation.run": "simulate",
}
__all__, __getattr__ = on_first_use(__name__, _HOMES)
