"""Finding section files in directories and in the exports of labelling tools."""

import json
from pathlib import Path

import pytest

from spr_runtime.errors import SectionError
from spr_runtime.section_io.files import list_sections


def create_files(directory, *names):
    for name in names:
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).touch()


def test_list_sections_excludes_photographs(tmp_path):
    create_files(tmp_path, "b.PNG", "coupon7.jpg", "labelmap.txt", "._b.PNG", "bad.json", "old/c.png")
    (tmp_path / "a.json").write_text(json.dumps({"imagePath": "..\\photos\\coupon7.jpg"}))
    assert [path.name for path in list_sections(tmp_path)] == ["a.json", "b.PNG", "bad.json"]


def test_list_sections_returns_cvat_class_masks(tmp_path):
    create_files(tmp_path, "labelmap.txt", "JPEGImages/a.jpg", "SegmentationClass/a.png", "SegmentationObject/a.png")
    assert list_sections(tmp_path) == [tmp_path / "SegmentationClass" / "a.png"]


def test_list_sections_returns_only_masks_of_roboflow_and_labelme_exports(tmp_path):
    create_files(tmp_path, "a/cut.rf.1.jpg", "a/cut.rf.1_mask.png", "a/_classes.csv")
    create_files(tmp_path, "b/img.png", "b/label.png", "b/label_viz.png", "b/label_names.txt")
    assert [path.name for name in "ab" for path in list_sections(tmp_path / name)] == ["cut.rf.1_mask.png", "label.png"]


def test_list_sections_rejects_directory_without_sections(tmp_path):
    with pytest.raises(SectionError, match="no label images"):
        list_sections(tmp_path)


def test_list_sections_caches_directory_listing(tmp_path, monkeypatch):
    for number in range(50):
        (tmp_path / f"{number}.json").write_text(json.dumps({"imagePath": f"pr\ufffdfling{number}.jpg"}))
    create_files(tmp_path, "Prüfling7.JPG")
    listed = []
    iterdir = Path.iterdir
    monkeypatch.setattr(Path, "iterdir", lambda directory: listed.append(directory) or iterdir(directory))
    assert [path.suffix for path in list_sections(tmp_path)] == [".json"] * 50
    assert len(listed) <= 2
