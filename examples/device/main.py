"""A sensor on standard input: ``micropython main.py HOST PORT NAME BYTES_A_DAY``.

Each line has numbers and then a label, which may be empty. It prints the prediction for each.
Copy `link.py` and leansvm's `fleet/device.py` beside this file.
"""

import sys
import time


def load(path):
    """As `import`, but a definition at a time, which takes half of the memory."""
    names, lines = {}, []
    with open(path) as file:
        for line in file:
            if line.startswith(("def ", "class ")):
                lines = "".join(lines)
                exec(lines, names)
                lines = []
            lines.append(line)
    lines = "".join(lines)
    exec(lines, names)
    return names


def main(host, port, name, budget):
    kind = load("device.py")["Device"]
    link = __import__("link").Link(host, int(port), "plant", name)
    sensor = kind("sensor.json", link.send, link.receive, int(budget), predicts=True)
    link.on_connect = lambda size: sensor.purse.charge(size, time.time())
    for line in sys.stdin:
        *cells, label = line.strip().split(",")
        print(sensor.observe([float(cell) for cell in cells], label or None))
    sys.exit(0 if sensor.sync() else 1)


main(*sys.argv[1:])
