import errno
import io
import json
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import tifffile
from commanding import files, rows, run
from making import cohort, pyramid, save

import stainsight as ss
from stainsight.cohorts.inputs import pair_inputs


def test_find_writes_what_the_library_gives(study, fields):
    images, _, out = study
    assert run("find", images, "-o", out, "--mpp", 0.4, "--set", "threshold=0.6") == 0
    found = ss.find_rois(fields[0].rgb, ss.RoiParams(threshold=0.6), 0.4)
    np.testing.assert_array_equal(tifffile.imread(out / "case0.labels.tif"), found.labels)
    np.testing.assert_array_equal(
        ss.read_annotations(out / "case0.geojson").rasterize(found.mask.shape), found.mask
    )
    assert len(rows(out / "case0.regions.csv")) == found.labels.max()
    summary = rows(out / "summary.csv")
    assert [row["image"] for row in summary] == ["case0", "case1", "case2", "case3"]
    assert float(summary[0]["roi_area_um2"]) == pytest.approx(found.mask.sum() * 0.16)
    for name, content in files(out).items():
        assert b"napari-stainsight 0." in content, name
        assert b"threshold" in content, name


def test_separate(study, fields):
    images, _, out = study
    assert run("separate", images / "case1.png", "-o", out) == 0
    stains = ss.separate(fields[1].rgb)
    np.testing.assert_array_equal(
        tifffile.imread(out / "case1.eosin.tif"), stains.concentrations[1]
    )
    assert (
        run("separate", images / "case2.png", "-o", out, "--params", out / "case1.stains.json") == 0
    )
    np.testing.assert_allclose(
        ss.read_stains(out / "case2.stains.json").vectors, stains.vectors, atol=1e-5
    )


def test_train_evaluate_and_sweep(study, fields, tmp_path, capsys):
    images, masks, out = study
    assert run("train", images, masks, "-o", tmp_path / "m") == 0
    assert run("train", images, masks, "-o", tmp_path / "m") == 1
    capsys.readouterr()
    assert run("evaluate", images, masks, "--model", tmp_path / "m", "--json", "-o", out) == 0
    model = ss.load_model(tmp_path / "m")
    dices = [ss.compare(ss.find_rois(f.rgb, model=model), f.tumour).dice for f in fields]
    assert json.loads(capsys.readouterr().out)["mean"]["dice"] == pytest.approx(np.mean(dices))
    assert [float(row["dice"]) for row in rows(out / "scores.csv")] == pytest.approx(dices)
    page = (out / "report.html").read_text(encoding="utf-8")
    worst_first = sorted(rows(out / "scores.csv"), key=lambda row: -float(row["error"]))
    assert sorted(worst_first, key=lambda row: page.index(row["image"])) == worst_first
    assert page.count('src="data:image/jpeg') == 4
    assert run("evaluate", images, masks, "--model", tmp_path / "m", "-o", out) == 0
    assert run("evaluate", images, masks, "-o", out) == 1
    assert (
        run("sweep", images, masks, "--vary", "threshold=0.1:0.9:3", "smoothing=0,4", "-o", out)
        == 0
    )
    best = max(rows(out / "sweep.csv"), key=lambda row: float(row["dice"]))
    assert ss.load_params(out / "best.json")[0].threshold == float(best["threshold"])


def test_one_bad_file_is_named_and_the_rest_go_on(study, fields, capsys):
    images, _, out = study
    (images / "case1.png").write_bytes((images / "case1.png").read_bytes()[:999])
    save(images / "grey.png", fields[0].rgb[..., 0])
    assert run("find", images, "-o", out) == 1
    said = [line for line in capsys.readouterr().err.splitlines() if line.startswith("stainsight:")]
    assert ["case1.png" in said[0], "grey.png: The image is grey" in said[1], len(said)] == [
        True,
        True,
        2,
    ]
    assert [row["image"] for row in rows(out / "summary.csv")] == ["case0", "case2", "case3"]
    assert not [name for name in files(out) if "case1" in name or "grey" in name]
    assert "The image is grey" in rows(out / "failed.csv")[1]["cause"]
    assert [case.status for case in ss.open_project(out).cases()].count("failed") == 2
    save(images / "case1.png", fields[1].rgb)
    (images / "grey.png").unlink()
    assert run("find", images, "-o", out) == 0
    assert "failed.csv" not in files(out)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--set", "threshold=9"], "threshold"),
        (["--mpp", "0"], "µm/px"),
        (["--model", "none"], "none"),
        (["--set", "x"], "NAME=VALUE"),
    ],
)
def test_a_bad_option_is_one_line(study, capsys, words, cause):
    assert run("find", study[0], "-o", study[2], *words) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line


def test_nothing_is_overwritten_unless_told(study):
    images, _, out = study
    run("find", images, "-o", out)
    before = files(out)
    assert run("find", images, "-o", out, "--set", "threshold=0.8") == 1
    assert files(out) == before
    (out / "case0.geojson").write_text("corrected in QuPath")
    assert run("find", images, "-o", out) == 1
    assert (out / "case0.geojson").read_text() == "corrected in QuPath"
    assert run("find", images, "-o", out, "--overwrite") == 0
    assert files(out) == before | {"replaced/case0.1.geojson": b"corrected in QuPath"}


def test_a_killed_run_resumes(tmp_path, fields):
    images, _ = cohort(tmp_path, fields * 12)
    out, command = tmp_path / "out", [sys.executable, "-m", "stainsight", "find", images, "-o"]
    with subprocess.Popen([*command, out]) as process:
        while len(list(out.glob("*.run.json"))) < 4:
            assert process.poll() is None
            time.sleep(0.002)
        process.kill()
    finished = sorted(out.glob("*.run.json"))
    assert len(finished) < 48
    half_written = Path(str(finished.pop()).replace("run.json", "labels.tif"))
    half_written.write_bytes(half_written.read_bytes()[:300])
    times = [path.stat().st_mtime_ns for path in finished]
    assert run("find", images, "-o", out) == run("find", images, "-o", tmp_path / "clean") == 0
    assert [path.stat().st_mtime_ns for path in finished] == times
    shutil.rmtree(out / "replaced")
    assert files(out) == files(tmp_path / "clean")


def test_a_full_disk_is_named_and_leaves_nothing(study, monkeypatch, capsys):
    def full(path, data):
        path.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", full)
    assert run("find", study[0] / "case0.png", "-o", study[2]) == 1
    assert "out/project.json: Cannot write: No space left" in capsys.readouterr().err
    assert not list(study[2].iterdir())


def test_inputs_of_one_name_do_not_collide(tmp_path, field):
    for name in ("a/x.png", "b/x.png", "b/x.tif", "b/deeper/x.png"):
        save(tmp_path / name, field.rgb[:64, :64])
    assert run("find", tmp_path / "a", tmp_path / "b", "-o", tmp_path / "out") == 0
    assert {row["image"] for row in rows(tmp_path / "out/summary.csv")} == {
        "a/x",
        "b/x.png",
        "b/x.tif",
        "b/deeper/x",
    }


def test_pairing(tmp_path):
    names = "i/A.png m/a_MASK.tif i/b.ome.tif m/b.geojson i/c.svs m/c.svs.xml"
    names += " i/s/d.png m/s/d.png i/t/d.png m/t/d-gt.png"
    for name in [
        *names.split(),
        "i/lone.png",
        "m/stray.png",
        "i/two.png",
        "m/two.png",
        "m/two.xml",
        "i/._A.png",
    ]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    listing = pair_inputs(tmp_path / "i", tmp_path / "m")
    cases, problems = listing.inputs, listing.problems
    assert [
        p.relative_to(tmp_path).as_posix() for c in cases for p in (c.image, c.truth)
    ] == names.split()
    assert [("lone" in problems[0]), ("ambiguous" in problems[1]), ("stray" in problems[2])] == [
        True
    ] * 3


def test_images_and_masks_in_one_folder(tmp_path):
    for name in ("a.png", "a_mask.png", "b.jpg", "b.xml"):
        (tmp_path / name).touch()
    listing = pair_inputs(tmp_path, tmp_path)
    cases, problems = listing.inputs, listing.problems
    assert ([case.truth.name for case in cases], problems) == (["a_mask.png", "b.xml"], [])


def test_names_stay_text_and_classes_must_be_chosen(tmp_path, field, capsys):
    name, out = "=1+1<script>", tmp_path / "out"
    images, masks = save(tmp_path / "i" / f"{name}.png", field.rgb).parent, tmp_path / "m"
    ss.write_geojson(masks / f"{name}.geojson", field.tumour * np.arange(512).clip(255, 256))
    text = (masks / f"{name}.geojson").read_text()
    (masks / f"{name}.geojson").write_text(text.replace('"name": "RoI",', '"name": "<b>",', 1))
    assert run("evaluate", images, masks, "-o", out) == 1
    assert "several classes: <b>, RoI" in capsys.readouterr().err
    assert run("evaluate", images, masks, "--classes", "RoY") == 1
    assert run("evaluate", images, masks, "-o", out, "--classes", "roi,<b>") == 0
    assert rows(out / "scores.csv")[0]["image"] == f"'{name}"
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "<script>" not in page
    assert "&lt;script&gt;" in page


def test_the_demo_with_no_display(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("stainsight.cli.commands.has_display", lambda: False)
    assert run("demo", "-o", tmp_path) == 0
    assert "Dice" in capsys.readouterr().out
    assert ss.read_image(tmp_path / "skin-overlay.png").shape[0] == 1200
    assert run("view") == 1


@pytest.mark.filterwarnings("ignore")
def test_a_cluster_gives_the_same_files_though_a_worker_is_killed(tmp_path, fields, stroma_model):
    from distributed import Client, LocalCluster

    images, _ = cohort(tmp_path, fields * 6)
    pyramid(images / "slide.tif", np.tile(fields[0].rgb, (2, 7, 1)))
    stroma_model.save(tmp_path / "m")
    command, out, statuses = ["find", images, "--model", tmp_path / "m", "-o"], tmp_path / "out", []
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster:
        address = cluster.scheduler_address
        start = [
            sys.executable,
            "-m",
            "distributed.cli.dask_worker",
            address,
            "--host",
            "127.0.0.1",
        ]
        workers = [
            subprocess.Popen([*start, "--nthreads", "1", "--no-nanny", "--no-dashboard"])
            for _ in range(2)
        ]
        try:
            with Client(address, set_as_default=False) as client:
                client.wait_for_workers(2, timeout=60)
            thread = threading.Thread(
                target=lambda: statuses.append(run(*command, out, "--scheduler", address)),
                daemon=True,
            )
            thread.start()
            while thread.is_alive() and len(list(out.glob("*.run.json"))) < 3:
                time.sleep(0.002)
            workers[0].kill()
            assert len(list(out.glob("*.run.json"))) < 24
            thread.join(120)
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    assert statuses == [run(*command, tmp_path / "local")] == [0]
    assert files(out) == files(tmp_path / "local")


def test_output_is_utf_8_where_windows_would_choose_otherwise(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert run("parameters") == 0
    sys.stdout.flush()
    assert "α" in sys.stdout.buffer.getvalue().decode()


def test_a_sweep_goes_on_from_the_cases_that_it_finished(study, monkeypatch, capsys):
    images, masks, out = study
    command = ["sweep", images, masks, "--vary", "threshold=0.3,0.6", "-o", out]
    assert run(*command) == 0
    table = (out / "sweep.csv").read_bytes()
    for name in ("sweep.csv", "best.json", "cases/case2.sweep.run.json"):
        (out / name).unlink()
    assert run(*command) == 0
    assert "4 done, 3 of them earlier" in capsys.readouterr().err
    assert (out / "sweep.csv").read_bytes() == table


def test_several_classes_through_the_commands(tmp_path, fields, capsys):
    images, masks, out = tmp_path / "images", tmp_path / "masks", tmp_path / "out"
    for index, field in enumerate(fields):
        stroma = field.concentrations.sum(0) > 0.03
        save(images / f"{index}.png", field.rgb)
        save(masks / f"{index}.png", np.where(field.tumour, 1, 2 * stroma).astype(np.uint8))
    (tmp_path / "patients.csv").write_text("\ufeffPatient;Image\nA;0\nA;1.png\nB;2\nB;3\n", "utf-8")
    train = ["train", images, masks, "-o", tmp_path / "m", "--patients", tmp_path / "patients.csv"]
    assert run(*train) == run(*train, "--classes", "1=tumour,3=stroma") == 1
    asked, refused = capsys.readouterr().err.splitlines()
    assert ("1, 2" in asked, "no class '3'" in refused) == (True, True)
    classes = ["--classes", "1=tumour,2=stroma"]
    assert run(*train, *classes, "--mpp", 0.5) == 0
    assert "Error on held-out patients" in capsys.readouterr().out
    model = ["--model", tmp_path / "m"]
    assert run("evaluate", images, masks, *model, *classes, "--json", "-o", tmp_path / "e") == 0
    printed = capsys.readouterr()
    assert "the model's own, 0.5 µm/px" in printed.err
    assert (
        min(scores["dice"] for scores in json.loads(printed.out)["by_class"]["classes"].values())
        > 0.8
    )
    assert float(rows(tmp_path / "e/scores.csv")[0]["dice[stroma]"]) > 0.8
    assert run("find", images, *model, "-o", out) == 0
    assert float(rows(out / "summary.csv")[0]["area_px[stroma]"]) > 0
    assert ss.open_project(out).open("0").classes == ("tumour", "stroma")
    capsys.readouterr()
    assert run("compare", out, masks, *classes) == 0
    assert "% taken for" in capsys.readouterr().out


def test_train_adds_to_a_model(study, tmp_path):
    images, masks, _ = study
    for index, base in enumerate([[], ["--base", tmp_path / "0"]]):
        pair = images / f"case{index}.png", masks / f"case{index}_mask.png"
        assert run("train", *pair, "-o", tmp_path / str(index), *base) == 0
    assert len(ss.load_model(tmp_path / "1").lessons) == 2


def test_compare_two_raters(tmp_path, capsys):
    first, second = np.zeros((2, 40, 50), np.uint8)
    first[10:30, 10:30], second[10:30, 15:35] = 1, 255
    ss.write_geojson(tmp_path / "a/x.geojson", first)
    save(tmp_path / "b/X_mask.png", second)
    save(tmp_path / "b/stray.png", second)
    assert run("compare", tmp_path / "a/x.geojson", tmp_path / "b/X_mask.png", "--json") == 0
    mean = json.loads(capsys.readouterr().out)["mean"]
    assert (mean["dice"], mean["kappa"]) == (0.75, pytest.approx(0.6875))
    assert run("compare", tmp_path / "a", tmp_path / "b", "--mpp", 2) == 1
    printed = capsys.readouterr()
    assert ("75.0" in printed.out, "(µm)" in printed.out, "stray" in printed.err) == (True,) * 3
