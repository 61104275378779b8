"""What other programs and people do to a project's folder is taken in, and never written over."""

import csv
import json

import numpy as np
import pytest
import shapely
from commanding import area, corrected, files, find, rows, run, stored, summary
from making import save

import stainsight as ss
from stainsight.project import folder


def in_qupath(path, **boxes):
    features = [
        {
            "type": "Feature",
            "geometry": shapely.box(*box).__geo_interface__,
            "properties": {"classification": {"name": name.replace("_", "*")}},
        }
        for name, box in boxes.items()
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))


@pytest.mark.parametrize(
    "act",
    [
        lambda project: project.run(again=True),
        lambda project: project.learn(),
        lambda project: project.set_scale(0.25),
        lambda project: project.rename_class("RoI", "tumour"),
        lambda project: find(project.folder, "--overwrite"),
    ],
)
def test_corrected_outlines_are_taken_in_before_anything_is_written(project, out, act):
    in_qupath(out / "case1.geojson", RoI=(20, 30, 120, 90))
    assert not act(project)
    assert (area(out, "case1"), summary(out)["case1"]["status"]) == (6000, "reviewed")


def test_qupaths_region_and_ignore_are_no_rois(project, out):
    tissue = float(summary(out)["case1"]["tissue_area_px"])
    in_qupath(
        out / "case1.geojson",
        Region_=(0, 0, 150, 192),
        Tumor=(20, 30, 200, 90),
        Ignore_=(20, 30, 70, 90),
    )
    assert project.take_in() == []
    assert (project.classes, area(out, "case1")) == (("Tumor",), 80 * 60)
    assert float(summary(out)["case1"]["tissue_area_px"]) < 0.75 * tissue


def test_outlines_that_cannot_be_read_are_named_and_kept(project, out, small):
    corrected(out, "case0", small[0].tumour)
    (path := out / "case1.geojson").write_bytes(path.read_bytes()[:200])
    before = files(out, "case1")
    for causes in (project.run(again=True), project.learn()):
        assert ["case1.geojson" in cause and "left as it is" in cause for cause in causes] == [True]
    with pytest.raises(ss.StainsightError, match="not valid JSON"):
        project.open("case1")
    assert files(out, "case1") == before
    project.rename_class("RoI", "tumour")
    assert path.read_bytes() == before["case1.geojson"]
    path.unlink()
    assert project.open("case1").classes == ("tumour",)


@pytest.mark.parametrize(("separator", "encoding"), [(",", "utf-8"), (";", "utf-8-sig")])
def test_added_columns_stay_with_their_cases(project, out, small, separator, encoding):
    grades = {"case0": "007", "case1": "=A1", "case2": "", "case3": "höch, 1,5"}
    table = [{"grade": grades[row["image"]], **row} for row in rows(out / "summary.csv")]
    with (out / "summary.csv").open("w", newline="", encoding=encoding) as file:
        writer = csv.DictWriter(file, list(table[0]), delimiter=separator)
        writer.writeheader()
        writer.writerows(reversed(table))
    corrected(out, "case0", small[0].tumour)
    project.add_class("fat")
    assert find(out, "--overwrite") == 0
    assert {name: row["grade"] for name, row in summary(out).items()} == grades
    assert not (out / "replaced").exists()


def test_added_columns_stay_under_a_title_and_with_other_spellings(out, small):
    (out / "summary.csv").write_text("Oral study\n\nGrade,Image ,Roi Fraction\nG2, case1,0.5\n")
    corrected(out, "case0", small[0].tumour)
    assert [row["Grade"] for row in summary(out).values()] == ["", "G2", "", ""]
    assert "Oral study" in (out / "replaced" / "summary.1.csv").read_text()


def test_a_table_from_excel_keeps_its_bytes_and_what_was_typed_as_a_note(project, out):
    case = project.open("case0")
    for case.note in ("first", "second"):
        case.save()
    table = (out / "summary.csv").read_bytes().replace(b"image_file", b"DOI \xb5m")
    (out / "summary.csv").write_bytes(table.replace(b"0,0,,case1.png", b"0,0,recut,case1.png"))
    case.note = "third"
    case.save()
    with (out / "summary.csv").open(newline="", encoding="cp1252") as file:
        first, second, *_ = csv.DictReader(file)
    assert (first["note"], first["typed_note"], first["DOI µm"]) == ("third", "", "case0.png")
    assert (second["note"], second["typed_note"]) == ("", "recut")


def test_a_summary_with_rows_of_the_users_is_kept_as_a_copy(out, small):
    text = (out / "summary.csv").read_text().replace("image,", "site,image,", 1) + "lip,total\n"
    (out / "summary.csv").write_text(text)
    corrected(out, "case0", small[0].tumour)
    assert (out / "replaced" / "summary.1.csv").read_text() == text


def test_a_case_that_is_saved_while_it_is_run_is_run_again(project, out):
    def save_once(text, share):
        if case.unsaved and text == "case 1 of 4":
            case.save()

    case = project.open(project.least_sure_first()[0].name)
    case.edit(np.pad(np.ones((9, 9), int), ((0, 183), (0, 215))))
    params = case.params.updated({"threshold": 1})
    assert project.run(params=params, again=True, progress=save_once) == []
    assert area(out, case.name) == 81


def test_a_renamed_image_keeps_its_one_row_and_its_review(out, small):
    corrected(out, "case0", small[0].tumour)
    (out.parent / "images" / "case0.png").rename(out.parent / "images" / "lip.png")
    assert find(out) == 0
    assert [row["image_file"] for row in summary(out).values()][:2] == ["lip.png", "case1.png"]
    assert (len(summary(out)), area(out, "case0")) == (4, small[0].tumour.sum())


def test_another_scale_is_refused_until_it_is_set_for_all(project, out, small, capsys):
    corrected(out, "case0", small[0].tumour)
    typed = project.open("case1")
    typed.mpp = 2
    typed.save()
    before = files(out)
    with pytest.raises(ss.StainsightError, match="another scale"):
        project.run(mpp=0.25)
    assert run("find", out.parent / "images", "-o", out, "--mpp", 0.25) == 1
    assert files(out) == before
    assert project.set_scale(0.25) == project.run(again=True) == []
    assert [row["mpp"] for row in summary(out).values()] == ["0.25", "2", "0.25", "0.25"]
    assert float(summary(out)["case0"]["roi_area_um2"]) == small[0].tumour.sum() / 16


def test_what_is_saved_does_not_depend_on_what_was_looked_at(project, out):
    saved = []
    for looks in (False, True):
        case = project.open("case2")
        case.set_marks("tissue_edits", np.where(np.indices(case.shape)[1] < 112, -1, 0))
        if looks:
            case.result()
        case.save()
        saved.append(files(out, "case2.regions") | files(out, "case2.labels"))
        case.undo()
        case.save()
    assert saved[0] == saved[1] != files(out, "case2.regions") | files(out, "case2.labels")
    assert stored(out, "case2")[:, :112].any()


def test_the_plan_is_written_no_more_often_for_more_failures(tmp_path, small, monkeypatch):
    write, counts = folder.write_document, []
    monkeypatch.setattr(folder, "write_document", lambda *a, **k: (calls.append(1), write(*a, **k)))
    for count in (3, 30):
        save(tmp_path / str(count) / "good.png", small[0].rgb)
        for index in range(count):
            (tmp_path / str(count) / f"{index}.png").write_text("no picture")
        calls = []
        assert run("find", tmp_path / str(count), "-o", tmp_path / f"out{count}") == 1
        counts.append(len(calls))
    assert counts[0] == counts[1] > 0
