"""A study with a simulated reviewer: how the error falls as reviews are added."""

import shutil
import tempfile
from pathlib import Path

import fields
import numpy as np
from common import arguments, table

import stainsight as ss

REVIEWS = (0, 2, 4, 8, 12)  # it learns after each of these counts
RANDOM_ORDERS = 2


def review(project, name, truth):
    """The reviewer makes the case match its mask, and leaves alone what the mask leaves out."""
    case = project.open(name)
    case.edit(np.select([truth == fields.IGNORED, truth > 0], [0, 1], -1))
    case.save(status="reviewed")


def errors(project, truths):
    """Of the cases that are not reviewed, and of all the cases."""
    scores = {case: project.score(case.name) for case in project.cases()}
    waiting = [score for case, score in scores.items() if case.status != "reviewed"]
    return [100 * ss.mean_scores(group)["error"][0] for group in (waiting, scores.values())]


def study(first_run, truths, seed):
    """The errors after each round. With no seed, the least sure cases are reviewed first."""
    with tempfile.TemporaryDirectory(dir=first_run.parent) as folder:
        project = ss.open_project(shutil.copytree(first_run, folder, dirs_exist_ok=True))
        rounds, rng = [errors(project, truths)], np.random.default_rng(seed)
        for count in np.diff(REVIEWS):
            waiting = [
                case.name for case in project.least_sure_first() if case.status != "reviewed"
            ]
            for name in (waiting if seed is None else rng.permutation(waiting))[:count]:
                review(project, name, truths[name])
            assert project.learn() == []
            rounds.append(errors(project, truths))
    return np.array(rounds)


def both_orders(data, name):
    folder, mpp = fields.SETS[name]
    images, masks = (data / "roi" / folder / "test" / kind for kind in ("images", "masks"))
    truths = {path.stem: ss.read_mask(path) for path in masks.iterdir()}
    with tempfile.TemporaryDirectory() as scratch:
        project = ss.open_project(Path(scratch) / "first", images)
        assert project.run(mpp=mpp) == []
        ignored = any((truth == fields.IGNORED).any() for truth in truths.values())
        project.set_truth(masks, ss.ClassChoice(["all"], str(fields.IGNORED) if ignored else None))
        random = [study(project.folder, truths, seed) for seed in range(RANDOM_ORDERS)]
        return study(project.folder, truths, None), np.mean(random, 0)


def rows(name, least_sure, random):
    for order, rounds in (("least sure first", least_sure), ("random", random)):
        yield name, order, *(f"{rest:.1f} ({whole:.1f})" for rest, whole in rounds)


def all_rows(data, names):
    results = []
    for name in names:
        results.append(both_orders(data, name))
        yield from rows(name, *results[-1])
    yield from rows("mean", *np.mean(results, 0))


if __name__ == "__main__":
    given = arguments(__doc__, list(fields.SETS))
    table(["Set", "Order", *(f"{n} reviewed" for n in REVIEWS)], all_rows(given.data, given.only))
