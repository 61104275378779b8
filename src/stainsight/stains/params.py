"""Parameters of stain separation."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from stainsight.core.parameters import Params, setting
from stainsight.stains.presets import NAMES, StainSet, are_distinct

_Weight = Annotated[float, Field(gt=0, le=1e30)]
_Level = Annotated[float, Field(gt=1, le=255)]


class StainParams(Params):
    """How to separate stains. What is left out comes from the image."""

    method: Literal["variational", "least_squares", "ruifrok", "macenko", "vahadane"] = setting(
        "variational",
        "Method",
        "`variational` has the total-variation prior and `least_squares` does not. The other "
        "three find vectors in their own way, then use least squares.",
    )
    stains: StainSet = setting("H&E", "Stains", "The stains on the slide.", main=True)
    reference: Literal["image", "preset"] = setting(
        "image", "Vectors from", "Where reference vectors come from if none are given.", main=True
    )
    smoothing: float = setting(
        1.0,
        "Smoothing",
        "Scales α. At 1 smoothing follows the image's noise; at 0 there is none.",
        unit="×",
        main=True,
        ge=0,
        le=10,
    )
    vectors: tuple[tuple[float, float, float], ...] | None = setting(
        None, "Vectors", "One RGB optical density a stain. They stay fixed unless γ is given."
    )
    background: tuple[_Level, _Level, _Level] | None = setting(
        None, "Background", "The RGB colour of glass; white if the image shows none."
    )
    alpha: tuple[_Weight, ...] | None = setting(
        None, "α", "The weight of each stain's total-variation prior; one value serves all."
    )
    beta: Annotated[float, Field(ge=1e-3, le=1e12)] | None = setting(
        None, "β", "The precision of the noise in optical density."
    )
    gamma: tuple[_Weight, ...] | None = setting(
        None, "γ", "Confidence in each reference vector; one value serves all."
    )
    tolerance: Annotated[float, Field(ge=1e-12, le=1e-2)] | None = setting(
        None,
        "Tolerance",
        "Stop when the squared relative change of every stain falls below this. Left out, it is "
        "the paper's 1e-4 if β is estimated, and 1e-7, for the exact answer, if β is given.",
    )
    max_iterations: int = setting(50, "Iterations", "Stop after this many.", ge=1, le=500)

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
