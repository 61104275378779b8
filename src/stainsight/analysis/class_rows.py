"""Which class each row of the evidence stands for.

Only classes that something teaches have a row, so a class that is merely listed changes no result.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from stainsight.core.arrays import Array
from stainsight.core.errors import StainsightError
from stainsight.recognition.model import Model
from stainsight.regions.classes import Legend, RoiClass, as_classes, default_name, translate


@dataclass(frozen=True)
class ClassRows:
    """`numbers` has each row's class in `legend`. Rows may share one, and 0 is a deleted class."""

    legend: Legend
    numbers: tuple[int, ...]
    sought: frozenset[int]  # the ids of the classes that could be found

    def __len__(self) -> int:
        return len(self.numbers)

    def to_rows(self, marks: Array) -> Array:
        """Marks of the legend's numbers, as marks of rows."""
        return translate(marks, {k: self.numbers.index(k) + 1 for k in self.numbers if k})

    def to_numbers(self, class_map: Array) -> Array:
        """The inverse, for a class map."""
        return translate(class_map, dict(enumerate(self.numbers, 1)))


def plan_rows(
    classes: Sequence[str | RoiClass] | None, model: Model | None, hinted: Iterable[int]
) -> ClassRows:
    """The model's rows, or one for the built-in knowledge, and then one for each hinted class."""
    hinted = sorted(hinted)
    if classes is not None:
        legend = as_classes(classes)
    elif model is not None:
        legend = as_classes(model.legend)
    else:
        legend = as_classes(map(default_name, range(1, max(hinted, default=1) + 1)))
    model = model and match_model(model, legend)
    class_ids = model.info.class_ids if model else (legend.built_in,)
    numbers = [legend.number_of_id(class_id) for class_id in class_ids]
    numbers += [legend.number(k) for k in hinted if k not in numbers]
    sought = [*(model.known_ids if model else class_ids), *(legend.ids[k - 1] for k in hinted)]
    return ClassRows(legend, tuple(numbers), legend.successors(sought))


def match_model(model: Model, legend: Legend) -> Model:
    """Give a model a legend's ids, by name. A name that it lacks renames its class there."""
    if not legend:
        raise StainsightError("All of the model's classes have been deleted.")
    _, ids = legend.admit(model.legend)
    for place, roi_class in enumerate(model.legend):
        if (match := ids[roi_class.id]) not in legend.ids:
            if place >= len(legend) or legend.ids[place] in ids.values():
                raise StainsightError(
                    f"The model has the class {roi_class.name!r}, which is not among "
                    f"{', '.join(legend.names)}. List all of its classes."
                )
            ids = {old: legend.ids[place] if new == match else new for old, new in ids.items()}
    return model.under(legend, ids)
