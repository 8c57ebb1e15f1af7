"""A lab on the workers of a Dask scheduler. Nothing else in the package needs Dask."""
