"""A sensor on standard input: ``micropython main.py HOST PORT NAME BYTES_A_DAY``.

Each line has numbers and then a label, which may be empty. It prints the prediction for each.
It needs `link.py` beside it, and leansvm's `fleet/device.py` or the `device.mpy` made from that.
"""

import sys
import time

from device import Device
from link import Link


def main(host, port, name, budget):
    link = Link(host, int(port), "plant", name)
    sensor = Device("sensor.json", link.send, link.receive, int(budget), predicts=True)
    link.on_connect = lambda size: sensor.purse.charge(size, time.time())
    for line in sys.stdin:
        *cells, label = line.strip().split(",")
        print(sensor.observe([float(cell) for cell in cells], label or None))
    sys.exit(0 if sensor.sync() else 1)


main(*sys.argv[1:])
