"""Time leansvm against its peers: ``python -m benchmarks DATA_FOLDER [NAME ...]``."""
