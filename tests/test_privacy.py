"""Nothing leaves the computer, and files that get passed on say nothing of it."""

import os
import subprocess
import sys
import zipfile

from commanding import run
from making import save

import stainsight as ss


def test_the_first_click_leaves_nothing_for_onnxruntimes_maker(tmp_path):
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("ORT_", "XDG_"))
    }
    # The assertion comes first, so that a fault here cannot send a report.
    program = (
        "import os, sys, stainsight as ss\n"
        "assert os.environ['ORT_DISABLE_TELEMETRY'] == '1' and 'onnxruntime' not in sys.modules\n"
        "ss.find_rois(ss.synthetic_field((128, 128)).rgb)\n"
        "assert 'onnxruntime' in sys.modules"
    )
    home = {"HOME": str(tmp_path)}
    subprocess.run([sys.executable, "-c", program], env=environment | home, check=True)
    assert [path for path in tmp_path.rglob("*") if "microsoft" in str(path).lower()] == []


def contents(path):
    if not zipfile.is_zipfile(path):
        return path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        return b"".join(map(archive.read, archive.namelist()))


def test_no_file_that_is_passed_on_holds_a_folder_or_a_patients_id(study, fields, tmp_path):
    images, masks, out = study
    (images / "bad.png").write_bytes(b"no picture")
    save(masks / "bad.png", fields[0].tumour)
    patients = "image,patient\n" + "".join(f"case{i},NHS-47{i // 2}\n" for i in range(4))
    (tmp_path / "patients.csv").write_text(patients)
    quick = ("--mpp", 0.5, "--set", "prior=attention")
    assert run("find", images, "-o", out, *quick) == 1
    assert run("evaluate", images, masks, "-o", out / "scores", *quick) == 1
    (images / "bad.png").unlink()
    (masks / "bad.png").unlink()
    by_patient = ("--patients", tmp_path / "patients.csv")
    assert run("train", images, masks, "-o", out / "a.model", *by_patient, *quick) == 0
    project = ss.open_project(out)
    project.set_truth(masks)
    case = project.open("case0")
    case.model = ss.load_model(out / "a.model")
    case.save(status="reviewed")
    case.save(out / "copy.stainsight")
    assert case.model.report.by_patient
    assert ss.load_work(out / "copy.stainsight").truth.path == masks / "case0_mask.png"
    written = {path.name: contents(path) for path in out.rglob("*") if path.is_file()}
    assert {"report.html", "failed.csv", "project.json", "a.model"} <= written.keys()
    for secret in (tmp_path.name, "NHS-47"):
        assert [name for name, data in written.items() if secret.encode() in data] == []
