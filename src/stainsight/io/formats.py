"""The one list of what is read, by the ending of its name: for the library, folders and napari."""

from pathlib import Path

LOSSLESS_PICTURE_SUFFIXES = (".png", ".bmp", ".gif", ".webp", ".jp2", ".j2k", ".ppm", ".pgm")
PICTURE_SUFFIXES = (*LOSSLESS_PICTURE_SUFFIXES, ".jpg", ".jpeg", ".jpe", ".jfif")
TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".tf2", ".tf8", ".ptif", ".ptiff", ".qptiff")
SCANNER_SUFFIXES = (
    *(".svs", ".avs", ".ndpi", ".scn", ".mrxs", ".bif", ".vms", ".vmu", ".svslide", ".czi", ".dcm"),
)
ZARR_SUFFIXES = (".zarr",)
IMAGE_SUFFIXES = (*PICTURE_SUFFIXES, *TIFF_SUFFIXES, *SCANNER_SUFFIXES, *ZARR_SUFFIXES)

JSON_SUFFIXES = (".geojson", ".json")
XML_SUFFIXES = (".xml", ".annotations")
ANNOTATION_SUFFIXES = (*JSON_SUFFIXES, ".geojson.gz", ".json.gz", *XML_SUFFIXES, ".roi", ".zip")
TRUTH_SUFFIXES = (*LOSSLESS_PICTURE_SUFFIXES, *TIFF_SUFFIXES, *ANNOTATION_SUFFIXES)


def has_suffix(path: str | Path, suffixes: tuple[str, ...]) -> bool:
    """Whether a name ends in one of these, in any case."""
    return Path(path).name.lower().endswith(suffixes)
