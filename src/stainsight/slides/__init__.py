"""Whole slides, tile by tile on Dask."""
