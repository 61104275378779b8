"""The options that commands share. Nothing heavy is imported until a command runs."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

if TYPE_CHECKING:
    from stainsight.regions.choice import ClassChoice


def output_option(purpose: str) -> Parameter:
    """`--output`, or `-o`, with a command's own help."""
    return Parameter(name=("--output", "-o"), help=purpose)


Inputs = Annotated[list[Path], Parameter(help="Images, slides, or folders of them.")]
Images = Annotated[Path, Parameter(help="A folder of images or slides, or a single one.")]
Masks = Annotated[
    Path, Parameter(help="Their masks or annotation files, which have the names of the images.")
]
Output = Annotated[Path, output_option("The folder to write to.")]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Settings:
    """Parameters
    ----------
    params
        A settings file from the dock or `sweep`, or QuPath's stain JSON.
    set
        Change one parameter, as in threshold=0.6. `stainsight parameters` lists them.
    mpp
        The scale in µm per pixel. By default it is read from each file, or else estimated.
    overwrite
        Replace existing results. A reviewed case is never replaced.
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
        Which classes of the masks are RoI, with commas between them. Give names, mask values,
        #rrggbb colours, or `all`. To keep them apart, name each one, as in 1=tumour,2=stroma.
    apart
        Keep the classes apart under the names that they have.
    ignore
        A class or mask value to leave out of scoring and training.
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
    str | None,
    Parameter(help="Run on the Dask cluster at this address. It must see the same files."),
]
