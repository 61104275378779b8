"""What a folder holds: every file is read, named, or part of a slide."""

import csv
from pathlib import Path

import numpy as np
import pydicom
import pytest
import tifffile
import yaml
from making import ROOT, ome_zarr, save

import stainsight as ss
from stainsight.cli import main
from stainsight.cohorts.folders import patients_of
from stainsight.cohorts.inputs import Input, find_inputs, pair_inputs
from stainsight.io.formats import ANNOTATION_SUFFIXES, IMAGE_SUFFIXES, SCANNER_SUFFIXES


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def names(folder):
    return [case.name for case in find_inputs([folder]).inputs]


def test_napari_offers_us_only_slides_and_outlines():
    manifest = yaml.safe_load((ROOT / "napari.yaml").read_bytes())
    (reader,) = manifest["contributions"]["readers"]
    expected = {*SCANNER_SUFFIXES, *ANNOTATION_SUFFIXES} - {".avs", ".czi", ".dcm"}  # of many uses
    assert set(reader["filename_patterns"]) == {f"*{suffix}" for suffix in expected}


def test_every_format_is_listed_and_other_files_are_named(tmp_path):
    touch(tmp_path, *(f"{n}{suffix.upper()}" for n, suffix in enumerate(IMAGE_SUFFIXES)))
    touch(tmp_path, "a.vsi", "b.isyntax", "notes.txt", "a.geojson", "a.score.tif", "a.labels.tif")
    listing = find_inputs([tmp_path])
    assert len(listing.inputs) == len(IMAGE_SUFFIXES)
    assert listing.skipped_message.endswith(": a.vsi; b.isyntax.")


def test_linked_folders_are_read_once_and_unreadable_ones_are_named(tmp_path, monkeypatch):
    touch(tmp_path, "in/real/a.png", "in/locked/c.png", "elsewhere/b.png")
    for link, target in {
        "linked": "elsewhere",
        "again": "in/real",
        "loop": "in",
        "x": "no",
    }.items():
        (tmp_path / "in" / link).symlink_to(tmp_path / target)
    iterdir = Path.iterdir

    def guarded(folder):  # root may read anything
        if folder.name == "locked":
            raise PermissionError(13, "Permission denied")
        return iterdir(folder)

    monkeypatch.setattr(Path, "iterdir", guarded)
    assert names(tmp_path / "in") == ["linked/b", "real/a"]
    locked, broken = find_inputs([tmp_path / "in"]).problems
    assert locked.endswith("locked: Cannot read: Permission denied.")
    assert broken.endswith("x: This link leads nowhere.")


def test_the_files_of_a_dicom_slide_are_one_input(tmp_path):
    touch(tmp_path, "masks/slide_a.geojson.gz", "in/slide_a/.keep", "in/slide_b/.keep")
    for folder, series, name, size in [
        ("slide_a", "1.1", "1", 2),
        ("slide_a", "1.1", "2", 8),
        ("slide_b", "1.2", "3", 2),
        ("slide_b", "1.3", "4", 2),
    ]:
        level = pydicom.Dataset()
        level.SOPClassUID = pydicom.uid.VLWholeSlideMicroscopyImageStorage
        level.SOPInstanceUID, level.SeriesInstanceUID, level.ImageComments = (
            name,
            series,
            "." * size,
        )
        level.save_as(
            tmp_path / f"in/{folder}/{name}.dcm", implicit_vr=True, enforce_file_format=True
        )
    assert names(tmp_path / "in") == ["slide_a/2", "slide_b/3", "slide_b/4"]
    (paired,) = pair_inputs(tmp_path / "in", tmp_path / "masks").inputs
    assert (paired.name, paired.truth.name) == ("slide_a/2", "slide_a.geojson.gz")


def test_the_parts_of_hamamatsu_s_and_mirax_slides_are_no_inputs(tmp_path):
    touch(tmp_path, "a(0,0).jpg", "a_macro.jpg", "a.opt", "b.mrxs", "b/Data0.dat", "c.jpg")
    files = "ImageFile=a(0,0).jpg\nMacroImage=a_macro.jpg\nOptimisationFile=a.opt"
    (tmp_path / "a.vms").write_text(f"[Virtual Microscope Specimen]\n{files}")
    assert (names(tmp_path), find_inputs([tmp_path]).skipped) == (["a", "b", "c"], [])


@pytest.mark.parametrize("tile", [None, (128, 128)])
def test_an_ome_tiff_with_a_file_for_each_channel(field, tmp_path, tile):
    planes = "".join(
        f'<TiffData FirstC="{c}" IFD="0" PlaneCount="1"><UUID FileName="{c}.ome.tif">urn:uuid:{c}'
        "</UUID></TiffData>"
        for c in range(3)
    )
    sizes = 'SizeX="512" SizeY="384" SizeC="3" SizeZ="1" SizeT="1" DimensionOrder="XYCZT"'
    for c in range(3):
        image = f"<Image><Pixels {sizes}>{planes}</Pixels></Image>"
        text = f'<OME xmlns="ome" UUID="urn:uuid:{c}">{image}</OME>'
        tifffile.imwrite(
            tmp_path / f"{c}.ome.tif", field.rgb[..., c], description=text, metadata=None, tile=tile
        )
    (only,) = find_inputs([tmp_path]).inputs
    np.testing.assert_array_equal(only.load()[0], field.rgb)
    (tmp_path / "1.ome.tif").unlink()
    with pytest.raises(ss.StainsightError, match="plane is missing"):
        ss.read_image(tmp_path / "0.ome.tif")


def test_several_scans_and_ome_zarr_are_cases(field, tmp_path):
    ome_zarr(tmp_path / "in/b.ome.zarr", field.rgb)
    with tifffile.TiffWriter(tmp_path / "in/a.ome.tif") as tiff:
        for mpp in (1, 2):
            tiff.write(field.rgb[:200, :200], metadata={"PhysicalSizeX": mpp})
    assert main(["find", str(tmp_path / "in"), "-o", str(tmp_path / "out")]) == 0
    rows = csv.DictReader((tmp_path / "out/summary.csv").read_text("utf-8-sig").splitlines())
    scales = {row["image"]: float(row["mpp"]) for row in rows}
    assert scales == pytest.approx({"a.ome.scan-1": 1, "a.ome.scan-2": 2, "b.ome": 0.25})
    save(tmp_path / "masks/a.scan-2_mask.png", field.tumour)
    listing = pair_inputs(tmp_path / "in/a.ome.tif", tmp_path / "masks")
    assert [case.scan for case in listing.inputs] == [2]
    assert "scan 1: No mask" in listing.problems[0]


@pytest.mark.parametrize("above", ["", "sep=;\r\n", "Our study, 2026\n\n;Values;\n"])
def test_the_patients_table_is_read_as_people_write_it(tmp_path, above):
    table = tmp_path / "patients.csv"
    rows = "Site; Patient;Image\nx;P01;a.PNG\n\nx;p01 ;e\u0301\nx;P02;sub\\c\n"
    table.write_text(above + rows, "utf-8")
    cases = [Input(tmp_path / f"{name}.png", name) for name in ("a", "\u00e9", "sub/c")]
    assert patients_of(cases, table) == ["P01", "P01", "P02"]
    table.write_text("file,patient\na,P01\n")
    with pytest.raises(ss.StainsightError, match="image and patient, but has: file, patient"):
        patients_of(cases, table)
