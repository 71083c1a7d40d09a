"""The solvers for rows that stay on a Dask cluster's workers. This needs the extra `dask`."""
