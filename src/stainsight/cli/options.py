"""The options that commands share. Nothing heavy is imported until a command runs."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

if TYPE_CHECKING:
    from stainsight.regions.choice import ClassChoice

Output = Annotated[Path, Parameter(name=("--output", "-o"))]
OptionalOutput = Annotated[Path | None, Parameter(name=("--output", "-o"))]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Settings:
    """Parameters
    ----------
    params
        A settings file from the dock or `sweep`, or QuPath's stain JSON.
    set
        NAME=VALUE, to change one parameter. `stainsight parameters` lists them.
    mpp
        µm a pixel, in place of what the files say.
    overwrite
        Replace existing results.
    """

    params: Path | None = None
    set: tuple[str, ...] = ()
    mpp: float | None = None
    overwrite: bool = False


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Classes:
    """Parameters
    ----------
    classes
        The classes that together are RoI, with commas between: names, mask values, #rrggbb colours
        or `all`. To keep them apart, name each: 1=tumour,2=stroma.
    apart
        Keep the classes apart under the names that they have.
    ignore
        A class or mask value to leave out.
    within
        The class that marks the annotated area; the rest is left out.
    """

    classes: tuple[str, ...] = ()
    apart: bool = False
    ignore: str | None = None
    within: str | None = None

    def choice(self) -> "ClassChoice":
        """The same, as the library takes it."""
        from stainsight.regions.choice import typed_choice

        return typed_choice(",".join(self.classes), self.ignore, self.within, apart=self.apart)


Json = Annotated[bool, Parameter(help="Print the scores as JSON.")]
ModelFile = Annotated[Path | None, Parameter(help="A model file from `train` or the dock.")]
Scheduler = Annotated[
    str | None, Parameter(help="The address of a Dask cluster that sees the same files.")
]
