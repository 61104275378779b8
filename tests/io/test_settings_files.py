import json

import pytest
from making import STORED

import stainsight as ss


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
