"""Run the command line as ``python -m leansvm.cli``."""

from leansvm.cli import main

if __name__ == "__main__":
    main()
