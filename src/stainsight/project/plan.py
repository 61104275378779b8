"""`project.json`: what a project's cases share, and what is still to be done in it."""

from typing import Any

from pydantic import BaseModel

from stainsight.cohorts.records import Source
from stainsight.regions.classes import Legend

Settings = dict[str, Any]  # as `describe_run` gives them, with the optional outputs
ModelDescription = dict[str, Any] | None  # as `describe_model` gives it


class Unfinished(BaseModel, frozen=True):
    """An image with no result yet, the scale that it was given, and the cause if it was tried."""

    source: Source
    mpp: float | None = None
    error: str | None = None


class TruthFolder(BaseModel, frozen=True):
    """A folder of masks or annotations, and the `ClassChoice` to read them with."""

    path: str
    choice: dict[str, Any]


class Taught(BaseModel, frozen=True):
    """A review that the model has learned: at which save, and the fingerprint of its image."""

    saves: int | None
    image: str | None = None


class BeforeLearning(BaseModel, frozen=True):
    """What `undo_learn` goes back to. `cases` are those that had a model of their own."""

    model: ModelDescription
    taught: dict[str, Taught]
    cases: dict[str, ModelDescription]


class Plan(BaseModel):
    legend: Legend | None = None  # only a file that has been lost, or an early one, has none
    settings: Settings | None = None  # for the cases still to be run or renewed
    unfinished: dict[str, Unfinished] = {}
    taught: dict[str, Taught] = {}
    earlier: list[BeforeLearning] = []  # the latest last
    truth: TruthFolder | None = None

    def use(self, settings: Settings) -> None:
        """Change the settings. Another model has learned none of the cases."""
        if digest_of(settings["model"]) != digest_of((self.settings or {}).get("model")):
            self.taught, self.earlier = {}, []
        self.settings = settings

    def model_digests(self) -> set[str | None]:
        """Of every model that it names."""
        named = [(self.settings or {}).get("model")]
        for step in self.earlier:
            named += [step.model, *step.cases.values()]
        return set(map(digest_of, named))


def digest_of(model: ModelDescription) -> str | None:
    """A model's, if there is one."""
    return model["sha256"] if model else None
