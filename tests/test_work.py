import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stainsight as ss
from stainsight.regions.marks import Edits

STORED = Path(__file__).parent / "stored"


@given(
    st.lists(
        st.tuples(st.sampled_from(["mark", "mark", "undo", "redo", "abort"]), st.integers(0, 999)),
        max_size=30,
    )
)
def test_undo_and_redo_follow_a_list_of_states(actions):
    edits, states, here = Edits((6, 6)), [np.zeros((6, 6))], 0
    for action, seed in actions:
        if action in ("undo", "redo"):
            getattr(edits, action)()
            here = min(max(here + (1 if action == "redo" else -1), 0), len(states) - 1)
        else:
            rng, state = np.random.default_rng(seed), states[here].copy()
            for top in rng.integers(0, 3, 2):
                where, sign, window = (
                    rng.random((4, 6)) < 0.3,
                    rng.choice([-1, 1]),
                    np.s_[top : top + 4, :],
                )
                edits.mark(where, sign, window)
                state[window][where] = sign
            if action == "abort":
                edits.abort()
            elif edits.commit():
                states, here = [*states[: here + 1], state], here + 1
        np.testing.assert_array_equal(edits.marks, states[here])


def test_settings_round_trip(tmp_path):
    params = ss.RoiParams(threshold=1 / 3, stains=ss.StainParams.paper(vectors=ss.preset_vectors()))
    ss.save_params(tmp_path / "p.json", params, mpp=0.31)
    assert ss.load_params(tmp_path / "p.json") == (params, 0.31)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 9}, "newer"),
        ({"params": {"threshold": 4}}, "threshold"),
        ({"format": "x"}, "not a stainsight"),
    ],
)
def test_bad_settings_are_named(tmp_path, change, cause):
    (tmp_path / "p.json").write_text(
        json.dumps(json.loads((STORED / "settings-1.json").read_text()) | change)
    )
    with pytest.raises(ss.StainsightError, match=f"p.json.*{cause}"):
        ss.load_params(tmp_path / "p.json")


def test_version_1_files_open_whole_and_mean_the_same():
    """These files are never made again: a later release must still read them."""
    params, mpp = ss.load_params(STORED / "settings-1.json")
    assert (params.threshold, params.disorder.window, mpp) == (0.45, 30, 0.5)
    work = ss.load_work(STORED / "work-1.stainsight")
    assert (work.params, work.learning, work.mpp) == (params, True, 0.5)
    assert (work.edits.sum(), work.hints.sum(), work.tissue_edits.sum()) == (100, -25, -9)
    assert work.labels[:10, :10].all()
    field = ss.synthetic_field((256, 320), seed=1)
    for model in (work.model, *(ss.load_model(path) for path in STORED.glob("*-1.model"))):
        assert ss.compare(ss.find_rois(field.rgb, model=model), field.tumour).dice > 0.7
