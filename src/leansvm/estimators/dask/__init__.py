"""Fits on a Dask cluster. Only `input` can be imported without Dask."""
