"""All the parameters of finding RoIs, by dotted name, and the file that keeps them."""

import difflib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, Field
from pydantic.fields import FieldInfo

from stainsight.attention.disorder import DisorderParams
from stainsight.attention.pooling import AttentionParams
from stainsight.attention.saliency import SaliencyParams
from stainsight.attention.structures import StructureParams
from stainsight.attention.tissue import TissueParams
from stainsight.core.errors import StainsightError, naming
from stainsight.core.parameters import Params, bounds, choices, setting, unit
from stainsight.io.atomic import read_bytes
from stainsight.io.formats import IMAGE_SUFFIXES, has_suffix
from stainsight.io.images import read_image
from stainsight.io.qupath_stains import is_qupath_stains, parse_qupath_stains
from stainsight.io.stored import check_document, write_document
from stainsight.io.versioned import parse_json
from stainsight.recognition.tumour import TumourParams
from stainsight.regions.labels import RegionParams
from stainsight.stains.blank_field import is_packed
from stainsight.stains.params import StainParams


class RoiParams(RegionParams):
    """How to find RoIs: the region parameters, and a group for each earlier stage.

    Every parameter has a default, so give only those that should differ. Lengths are in µm and
    areas in µm². `stainsight parameters` lists them all, with their ranges.

    Parameters
    ----------
    prior : {"tumour", "attention"}
        What is marked before anything has been taught.
    threshold : float
        A pixel whose score, from 0 to 1, is above this is RoI.
    min_area, fill_holes : float
        Smaller regions are removed, and smaller holes are filled in.
    smoothing, resolution : float
        The blur of the score, and the pixel size of the maps.
    stains, tissue, saliency, disorder, structures, attention, tumour : dict or parameter model
        The parameters of each earlier stage.

    Raises
    ------
    StainsightError
        If a name is unknown or a value is out of range.

    Examples
    --------
    >>> params = RoiParams(threshold=0.6, disorder={"window": 30})
    >>> params.updated({"stains.smoothing": 2}).value("stains.smoothing")
    2.0
    """

    prior: Literal["tumour", "attention"] = setting(
        "tumour",
        "Look for",
        "What is marked before anything has been taught: what looks like carcinoma, or whichever "
        "cellular tissue draws the most attention.",
    )
    resolution: float = setting(
        2.0,
        "Resolution",
        "The size of a pixel in the saliency, disorder and score maps.",
        unit="µm",
        ge=0.5,
        le=32,
    )
    stains: StainParams = Field(default_factory=StainParams)
    tissue: TissueParams = Field(default_factory=TissueParams)
    saliency: SaliencyParams = Field(default_factory=SaliencyParams)
    disorder: DisorderParams = Field(default_factory=DisorderParams)
    structures: StructureParams = Field(default_factory=StructureParams)
    attention: AttentionParams = Field(default_factory=AttentionParams)
    tumour: TumourParams = Field(default_factory=TumourParams)

    def value(self, name: str) -> Any:
        """A parameter by its dotted name."""
        group, _, field = name.rpartition(".")
        return getattr(getattr(self, group) if group else self, field)

    @property
    def of_maps(self) -> tuple[object, ...]:
        """The values that the maps depend on. The others only turn a score into regions."""
        return tuple(value for name, value in self if name not in RegionParams.model_fields)

    def updated(self, changes: Mapping[str, object]) -> Self:
        """A validated copy with parameters changed by dotted name."""
        values = self.model_dump()
        for name, value in changes.items():
            if name not in PARAMETERS:
                near = difflib.get_close_matches(name, PARAMETERS, cutoff=0.5) or PARAMETERS
                raise StainsightError(f"There is no parameter {name!r}. Try: {', '.join(near)}.")
            if name == "stains.blank_field" and isinstance(value, str | Path):
                value = value if is_packed(value) else read_image(value)
            group, _, field = name.rpartition(".")
            (values[group] if group else values)[field] = value
        return type(self)(**values)


def _parameters(model: type[Params], prefix: str = "") -> dict[str, FieldInfo]:
    found: dict[str, FieldInfo] = {}
    for name, field in model.model_fields.items():
        if isinstance(field.default_factory, type):
            found |= _parameters(field.default_factory, f"{name}.")
        else:
            found[prefix + name] = field
    return found


PARAMETERS = _parameters(RoiParams)


def label(name: str) -> str:
    """A parameter as the dock calls it."""
    field = PARAMETERS[name]
    return f"{field.title} ({unit(field)})" if unit(field) else str(field.title)


def stage_rank(name: str) -> int:
    """How early a parameter's stage runs; changing it recomputes every later one."""
    stages = ("stains", "resolution", "tissue", "saliency", "disorder", "structures", "attention")
    order = (*stages, "prior", "tumour", "smoothing")
    stage = name.partition(".")[0]
    return order.index(stage) if stage in order else len(order)


def parse_value(text: str) -> object:
    """A parameter as typed: nothing or `auto`, a word, number or image file, or lists with `;`."""
    if has_suffix(text.strip(), IMAGE_SUFFIXES):
        return text.strip()
    rows = [row.replace(",", " ").split() for row in text.split(";")]
    if len(rows) > 1:
        return rows
    return None if rows[0] in ([], ["auto"]) else rows[0] if len(rows[0]) > 1 else rows[0][0]


def format_value(value: object, digits: int = 6) -> str:
    """A parameter in the form that `parse_value` reads. `digits` never rounds a whole number."""
    if isinstance(value, tuple):
        return ("; " if isinstance(value[0], tuple) else ", ").join(
            format_value(v, digits) for v in value
        )
    if isinstance(value, float) and 1e-6 <= abs(value) < 1e12:
        digits = max(digits, len(str(int(abs(value)))))
        return np.format_float_positional(value, digits, fractional=False, trim="-")
    if isinstance(value, float):
        return f"{value:.{digits}g}"
    return "auto" if value is None else str(value)


def parameter_table() -> str:
    """The reference, in Markdown."""
    intro = (
        "The first column is each setting's label in the dock. Use the name beside it with\n"
        "`--set`, `--vary` and `RoiParams.updated`."
    )
    lines = [
        "# Parameters",
        "",
        intro,
        "",
        "| In the dock | Name | Default | Values | Meaning |",
        "|---|---|---|---|---|",
    ]
    for name, field in PARAMETERS.items():
        limits, options = bounds(field), choices(field)
        values = f"{limits[0]:,.10g} to {limits[1]:,.10g}" if limits else ", ".join(options)
        cells = (label(name), f"`{name}`", format_value(field.default), values)
        lines.append(f"| {' | '.join(cells)} | {field.description} |")
    return "\n".join(lines)


class _SettingsFile(BaseModel):
    params: dict[str, Any]
    mpp: float | None = None


def save_params(
    path: str | Path, params: RoiParams, *, mpp: float | None = None, overwrite: bool = False
) -> None:
    """Write settings as JSON, for `load_params`, the dock or `stainsight find --params`.

    Parameters
    ----------
    path : str or Path
        The file to write.
    params : RoiParams
        The settings.
    mpp : float, optional
        A scale in µm/px that was set by hand, to keep with them.
    overwrite : bool
        Whether an existing file may be replaced.

    Raises
    ------
    StainsightError
        If the file exists, or cannot be written.
    """
    content = _SettingsFile(params=params.model_dump(mode="json"), mpp=mpp)
    write_document(path, "settings", content, overwrite=overwrite)


def load_params(path: str | Path) -> tuple[RoiParams, float | None]:
    """Read settings. Those from release 0.1.0 get `prior="attention"`, which they were made with.

    Parameters
    ----------
    path : str or Path
        A settings file, or QuPath's stain JSON.

    Returns
    -------
    params : RoiParams
    mpp : float or None
        The scale in µm/px, if the file holds one.

    Raises
    ------
    StainsightError
        If the file is neither of these, is damaged, or comes from a later release.
    """
    with naming(path):
        document = parse_json(read_bytes(path, 2**20))
        if is_qupath_stains(document):
            return RoiParams(stains=parse_qupath_stains(document)), None
        content = check_document(document, "settings", _SettingsFile, path)
        return RoiParams(**content.params), content.mpp
