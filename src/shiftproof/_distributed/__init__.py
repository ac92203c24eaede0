"""All that imports Dask."""
