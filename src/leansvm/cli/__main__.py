"""Run the command line as ``python -m leansvm.cli``."""

from leansvm.cli.startup import run

if __name__ == "__main__":
    run()
