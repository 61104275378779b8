import gc
import os

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from making import cohort

import stainsight as ss

# Linux's default layers hide the abort that a parallel kernel causes beside napari's own.
os.environ["NUMBA_THREADING_LAYER"] = "workqueue"
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def thawed_heap():
    """A command run in this process freezes its objects, and Hypothesis then misses some."""
    gc.unfreeze()


@pytest.fixture(autouse=True)
def autosave_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("STAINSIGHT_AUTOSAVE", str(tmp_path / "autosave"))
    return tmp_path / "autosave"


@pytest.fixture(scope="session")
def field():
    made = ss.synthetic_field((384, 512), seed=3)
    made.rgb.flags.writeable = False
    return made


@pytest.fixture(scope="session")
def fields():
    return [ss.synthetic_field((320, 384), seed=seed) for seed in range(10, 14)]


@pytest.fixture(scope="session")
def stroma_model(fields):
    """Trained on the opposite of what attention finds, so that its effect is unmistakable."""
    stroma = [~f.tumour & (f.concentrations.sum(0) > 0.03) for f in fields]
    return ss.train([f.rgb for f in fields], stroma, mpp=0.5)


@pytest.fixture
def study(tmp_path, fields):
    """A folder of images, one of their masks, and a place for results."""
    return (*cohort(tmp_path, fields), tmp_path / "out")


@pytest.fixture
def rng():
    return np.random.default_rng(0)
