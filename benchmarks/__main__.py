"""The command: run the chosen workloads and print their tables."""

import argparse
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def attempt(name: str, failures: list[str]) -> Iterator[None]:
    """Report a failure among the tables and carry on, so that it does not cost the whole run."""
    print(name, file=sys.stderr)
    try:
        yield
    except Exception as error:
        traceback.print_exc()
        print(f"**{name} failed:** {error}\n", flush=True)
        failures.append(name)


def main() -> None:
    # These pin OpenBLAS to one kernel, and are read when NumPy is first imported.
    for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(variable, None)
    from benchmarks import selection
    from benchmarks.contestants import PEERS, chosen_peers
    from benchmarks.suites import SUITES, fleet
    from benchmarks.tables import machine
    from benchmarks.workloads import WORKLOADS, load

    groups, parts = ("selection", "fleet"), selection.PARTS | fleet.PARTS
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description="Time leansvm against its peers, and print Markdown tables.",
        epilog=f"Suites: {', '.join([*SUITES, *groups])}. "
        f"Workloads: {', '.join([*WORKLOADS, *parts])}.",
    )
    parser.add_argument("folder", type=Path, help="the folder of the public data sets")
    parser.add_argument("names", nargs="*", help="suites or workloads (default: all)")
    parser.add_argument(
        "--peers",
        help=f"'none', or a comma-separated choice of {', '.join(PEERS)} (default: all)",
    )
    parser.add_argument("--rows", type=int, help="use only this many rows, for a quick check")
    options = parser.parse_intermixed_args()

    known = {*SUITES, *WORKLOADS, *groups, *parts}
    if unknown := set(options.names) - known:
        parser.error(f"unknown names: {', '.join(sorted(unknown))}")
    if not options.folder.is_dir():
        parser.error(f"{options.folder} is not a folder")
    chosen = {
        name: workload
        for name, workload in WORKLOADS.items()
        if not options.names or {name, workload.suite} & {*options.names}
    }
    peers = chosen_peers(options.peers, {peer for each in chosen.values() for peer in each.peers})

    print(machine())
    if options.rows:
        print(f"Every workload is cut to {options.rows:,} rows.\n")
    failures: list[str] = []
    for title, suite in SUITES.items():
        outcomes = {}
        for name, workload in chosen.items():
            if workload.suite == title:
                with attempt(name, failures):
                    data = load(name, options.folder).head(options.rows)
                    rivals = [peer for peer in workload.peers if peer in peers]
                    outcomes[name] = suite.run(data, workload.parameters, rivals)
        if outcomes:
            with attempt(f"The {title} tables", failures):
                print(*suite.tables(outcomes), sep="\n", flush=True)
    for name, part in parts.items():
        if not options.names or {name, name.partition("-")[0]} & {*options.names}:
            with attempt(name, failures):
                print(*part(options.folder, options.rows), sep="\n", flush=True)
    if failures:
        sys.exit(f"Failed: {', '.join(failures)}")


if __name__ == "__main__":
    main()
