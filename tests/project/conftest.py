import shutil

import pytest
from commanding import QUICK, run
from making import cohort

import stainsight as ss


@pytest.fixture(scope="session")
def small():
    return [ss.synthetic_field((192, 224), seed=seed) for seed in range(20, 24)]


@pytest.fixture(scope="session")
def first_run(tmp_path_factory, small):
    folder = tmp_path_factory.mktemp("first")
    assert run("find", cohort(folder, small)[0], "-o", folder / "out", *QUICK) == 0
    return folder


@pytest.fixture
def out(first_run, tmp_path):
    """A project that has moved with its images, which have lost their times on the way."""
    return shutil.copytree(first_run, tmp_path / "study", copy_function=shutil.copy) / "out"


@pytest.fixture
def project(out):
    return ss.open_project(out)
