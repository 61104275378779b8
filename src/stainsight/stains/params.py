"""Parameters of stain separation."""

from pathlib import PurePath
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from stainsight.core.parameters import Params, setting
from stainsight.stains.blank_field import is_packed, pack
from stainsight.stains.presets import NAMES, StainSet, are_distinct

_Weight = Annotated[float, Field(gt=0, le=1e30)]
_Level = Annotated[float, Field(gt=1, le=255)]


class StainParams(Params):
    """How to separate stains. What is left out is estimated from the image.

    Parameters
    ----------
    method : {"variational", "least_squares", "ruifrok", "macenko", "vahadane"}
        Only "variational" smooths. The last three find their vectors as their authors do.
    stains : {"H&E", "H-DAB", "H&E-DAB"}
        The stains on the slide.
    reference : {"image", "preset"}
        Where the vectors come from if `vectors` is not given.
    smoothing : float
        A factor on `alpha`, from 0 for no smoothing to 10.
    vectors : array_like of shape (n_stains, 3), optional
        The RGB optical density of each stain, of any length.
    background : array_like of shape (3,), optional
        The RGB colour of glass, up to 255, where the light is brightest.
    light : {"estimated", "even"}
        Whether uneven light is looked for and corrected, or the light is taken to be even.
    blank_field : array_like of shape (H, W, 3), optional
        A photograph of empty glass from the same camera and lamp, to use in place of the
        estimated light. It is kept as a small picture, packed into text.
    alpha, gamma : float or array_like of shape (n_stains,), optional
        The weight of the total-variation prior, and the confidence in each reference vector.
    beta : float, optional
        The precision of the noise, in optical density to the power -2.
    tolerance : float, optional
        The squared relative change of the concentrations at which iteration stops.
    max_iterations : int
        The most iterations to run.

    Raises
    ------
    StainsightError
        If a value is out of range, the vectors are negative or too alike, or the blank field is
        dark or shows tissue.
    """

    method: Literal["variational", "least_squares", "ruifrok", "macenko", "vahadane"] = setting(
        "variational",
        "Method",
        "`variational` smooths away noise as it separates, and `least_squares` does not. The "
        "other three find the stains' colours as their authors do, and do not smooth.",
    )
    stains: StainSet = setting("H&E", "Stains", "Choose the stains that are on the slide.")
    reference: Literal["image", "preset"] = setting(
        "image",
        "Vectors from",
        "A stain's vector is its colour. Unless you give the vectors, they are estimated from the "
        "image or taken from a published preset.",
    )
    smoothing: float = setting(
        1.0,
        "Smoothing",
        "At 1, the stains are smoothed as much as the image's noise calls for. At 0, they are not "
        "smoothed at all.",
        unit="×",
        ge=0,
        le=10,
    )
    vectors: tuple[tuple[float, float, float], ...] | None = setting(
        None,
        "Vectors",
        "Give the red, green and blue optical density of each stain. These colours stay fixed "
        "unless you also give γ.",
    )
    background: tuple[_Level, _Level, _Level] | None = setting(
        None,
        "Background",
        "Give the RGB colour of glass where the light is brightest. Otherwise it is estimated, and "
        "it is white in a well-lit image that shows no glass.",
    )
    light: Literal["estimated", "even"] = setting(
        "estimated",
        "Light",
        "With `estimated`, uneven light is corrected if the image shows any. With `even`, it is "
        "not looked for.",
    )
    blank_field: str | None = setting(
        None,
        "Blank field",
        "Give an image file of empty glass, taken with the same camera and lamp. It is used in "
        "place of the estimated light, and the settings keep a small copy of it.",
    )
    alpha: tuple[_Weight, ...] | None = setting(
        None, "α", "A higher α smooths a stain more. Give one value for each stain, or one for all."
    )
    beta: Annotated[float, Field(ge=1e-3, le=1e12)] | None = setting(
        None,
        "β",
        "β is one over the variance of the noise in optical density. A higher β smooths less.",
    )
    gamma: tuple[_Weight, ...] | None = setting(
        None,
        "γ",
        "A higher γ holds a vector closer to where it started. Give one value for each stain, or "
        "one for all.",
    )
    tolerance: Annotated[float, Field(ge=1e-12, le=1e-2)] | None = setting(
        None,
        "Tolerance",
        "Separation stops when the squared relative change of every stain falls below this. It "
        "is the paper's 1e-4 by default, or 1e-7 if you give β.",
    )
    max_iterations: int = setting(
        50, "Iterations", "Separation stops after this many iterations at most.", ge=1, le=500
    )

    @classmethod
    def paper(cls, **others: Any) -> Self:
        """The α, β and γ published by Vega et al. (2019)."""
        return cls(**{"alpha": (7, 17), "beta": 6000, "gamma": 1e20, **others})

    @property
    def names(self) -> tuple[str, ...]:
        """The stains, in the order of every result."""
        three = self.vectors is not None and len(self.vectors) == 3
        return NAMES["H&E-DAB" if three else self.stains]

    @property
    def stopping_tolerance(self) -> float:
        """`tolerance`, or what stands in for it."""
        return self.tolerance or (1e-4 if self.beta is None else 1e-7)

    @field_validator("vectors", "background", "alpha", "gamma", mode="before")
    @classmethod
    def _accept_arrays_and_scalars(cls, value: Any) -> Any:
        return None if value is None else np.atleast_1d(value).tolist()

    @field_validator("blank_field", mode="before")
    @classmethod
    def _pack_blank_field(cls, value: Any) -> str | None:
        if value is None or is_packed(value):
            return value
        if isinstance(value, str | PurePath):
            raise ValueError("give the image itself, as `read_image` returns it")
        return pack(value)

    @model_validator(mode="after")
    def _check_stains(self) -> Self:
        count = len(self.names)
        if self.vectors is not None:
            if len(self.vectors) != count:
                raise ValueError(f"{self.stains} needs {count} vectors, not {len(self.vectors)}")
            if np.min(self.vectors) < 0:
                raise ValueError("stain vectors cannot be negative")
            if not are_distinct(self.vectors):
                raise ValueError("the stain vectors are zero or too alike to tell apart")
        for name, values in (("alpha", self.alpha), ("gamma", self.gamma)):
            if values is not None and len(values) not in (1, count):
                raise ValueError(f"{name} needs one value or {count}, not {len(values)}")
        if count == 3 and self.vectors is None and self.method in ("macenko", "vahadane"):
            raise ValueError(f"{self.method} finds two stains, not three")
        return self
