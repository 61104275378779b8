"""The base of every parameter model. Forms, flags, sweeps and the reference derive from these."""

from typing import Any, Literal, cast, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.fields import FieldInfo

from stainsight.core.errors import StainsightError


class Params(BaseModel):
    """A frozen, hashable set of parameters that refuses bad values with a `StainsightError`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise StainsightError(describe(error)) from None


def setting(default: Any, title: str, help: str, *, unit: str = "", **bounds: Any) -> Any:
    """Declare a parameter."""
    extra: dict[str, Any] = {"unit": unit}
    return Field(default, title=title, description=help, json_schema_extra=extra, **bounds)


def bounds(field: FieldInfo) -> tuple[float, float] | None:
    """Return the range of a parameter that is one number."""
    limits = {
        key: getattr(rule, key)
        for rule in field.metadata
        for key in ("ge", "le")
        if hasattr(rule, key)
    }
    return (limits["ge"], limits["le"]) if limits else None


def choices(field: FieldInfo) -> tuple[str, ...]:
    """List the words that a parameter may be, if it is one of a list."""
    return get_args(field.annotation) if get_origin(field.annotation) is Literal else ()


def unit(field: FieldInfo) -> str:
    """Return a parameter's unit, as it is shown."""
    return cast(dict[str, str], field.json_schema_extra)["unit"]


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
