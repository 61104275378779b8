"""The base of every parameter model. Forms, flags, sweeps and the reference derive from these."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from stainsight.errors import StainsightError


class Params(BaseModel):
    """A frozen, hashable set of parameters that refuses bad values with a `StainsightError`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise StainsightError(describe(error)) from None


def setting(
    default: Any, title: str, help: str, *, unit: str = "", main: bool = False, **bounds: Any
) -> Any:
    """Declare a parameter. The `main` ones stay in view in the dock; the rest are folded away."""
    extra: dict[str, Any] = {"unit": unit, "main": main}
    return Field(default, title=title, description=help, json_schema_extra=extra, **bounds)


def describe(error: ValidationError) -> str:
    """Put pydantic's report on one line."""
    faults = []
    for fault in error.errors()[:3]:
        place = ".".join(str(part) for part in fault["loc"])
        message = fault["msg"].removeprefix("Value error, ")
        if fault["type"] == "extra_forbidden":
            message = "no such parameter"
        faults.append(f"{place}: {message}" if place else message)
    return "; ".join(faults)
