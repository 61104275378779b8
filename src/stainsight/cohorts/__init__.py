"""Folders of images, on Dask."""
