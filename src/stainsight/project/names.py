"""Naming the images of a run so that each keeps the case that it has in a results folder."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from stainsight.cohorts.inputs import Input
from stainsight.cohorts.records import RECORD, Record, input_stamps, source_of
from stainsight.io.paths import relative_path
from stainsight.io.slide_files import file_stamp
from stainsight.project.folder import Folder

Place = tuple[Path, int | None]  # a file, and a scan in it


def named_for(folder: Folder, inputs: Sequence[Input]) -> list[Input]:
    """An image that has a case there takes its name, and any other a name that is free."""
    records = folder.records()
    places = _places(folder, records)
    by_place = {place: name for name, place in places.items()}
    here = {case: (case.image.resolve(), case.scan) for case in inputs}

    def same_file(case: Input) -> list[str]:
        return [case.name] if places.get(case.name) == here[case] else []

    def same_file_under_another_name(case: Input) -> list[str]:
        return [by_place[here[case]]] if here[case] in by_place else []

    def moved(case: Input) -> list[str]:
        return [
            name
            for name in _shorter_names(case)
            if name in records
            and records[name].file_name == case.image.name
            and records[name].is_from(case.image)
        ]

    lost = defaultdict(list)  # the cases whose images are gone, by the size of those
    for name, (path, _) in places.items():
        if name in records and not path.exists():
            lost[records[name].inputs[0][1]].append(name)

    def renamed(case: Input) -> list[str]:
        alike = lost.get(int(file_stamp(case.image)[1]), []) if lost and case.image.exists() else []
        return [n for n in alike if places[n][1] == case.scan and records[n].is_from(case.image)]

    def replaced(case: Input) -> list[str]:
        gone = case.name not in places or not places[case.name][0].exists()
        record = records.get(case.name)
        return [case.name] if gone and (not record or record.file_name == case.image.name) else []

    names: dict[Input, str] = {}
    taken: set[str] = set()

    def give(case: Input, name: str) -> None:
        names[case] = name
        taken.add(name.casefold())

    def is_foreign(name: str) -> bool:
        """Whether the name leads to a case of a results folder inside this one."""
        return name not in records and "/" in name and folder.record(name) is not None

    rules: list[Callable[[Input], list[str]]]
    rules = [same_file, same_file_under_another_name, moved, renamed, replaced]
    spellings = {name.casefold(): name for name in (*records, *places)}
    for rule, case in itertools.product(rules, inputs):
        for name in () if case in names else rule(case):
            free = name.casefold() not in taken and spellings.get(name.casefold(), name) == name
            if case not in names and free and not is_foreign(name):
                give(case, name)
    taken |= set(spellings)
    for case in inputs:
        if case not in names:
            free_names = (name for name in _longer_names(case) if name.casefold() not in taken)
            give(case, next(name for name in free_names if not is_foreign(name)))
    return [replace(case, name=names[case]) for case in inputs]


def relink(folder: Folder, case: Input, record: Record) -> Record:
    """Record where a case's unchanged image is now."""
    home = folder.file(case.name).parent
    if record.source and record.source.path == relative_path(case.image, home):
        return record
    image = replace(case, truth=None)
    place = {"source": source_of(image, home), "inputs": input_stamps(image)}
    with folder.writing():
        record = (folder.record(case.name) or record).model_copy(update=place)
        record.write(folder.file(case.name, RECORD))
    return record


def _places(folder: Folder, records: Mapping[str, Record]) -> dict[str, Place]:
    """The image of each case, finished or not, as far as it is known."""
    finished = {
        name: folder.source(name, record) for name, record in records.items() if record.source
    }
    sources = folder.unfinished() | finished
    return {name: (case.image.resolve(), case.scan) for name, case in sources.items()}


def _shorter_names(case: Input) -> list[str]:
    """Its name, and those that it would have had among fewer images."""
    parts = case.name.split("/")
    tails = ["/".join(parts[start:]) for start in range(len(parts))]
    return [name for tail in tails for name in (tail, tail.removesuffix(case.image.suffix))]


def _longer_names(case: Input) -> Iterator[str]:
    yield case.name
    if not case.name.endswith(case.image.suffix):
        yield case.name + case.image.suffix
    yield from (f"{case.name}~{number}" for number in itertools.count(2))
