"""Detection of a table's encoding, and the `encoding` argument."""

import pytest

import spr_runtime as spr
from spr_runtime.tables import source
from spr_runtime.tables.reader import stream_table

HEADER = "id,top_material,top_mm,bottom_material,bottom_mm"
JOINT = spr.Joint(spr.Sheet("DP600", 1.2), spr.Sheet("Al5754", 2.0))
UNDETECTED = [
    ("Пол передний", "cp1251"),
    ("地板 左前", "gb18030"),
    ("Dveře přední část", "cp1250"),
    ("Podłoga", "cp1250"),
    ("フロア 左", "cp932"),
    ("바닥 왼쪽", "cp949"),
]


def create_upload(joint_id, encoding):
    return spr.Upload("t.csv", f"{HEADER}\r\n{joint_id},DP600,1.2,Al5754,2.0\r\n".encode(encoding))


@pytest.mark.parametrize(
    ("joint_id", "encoding"),
    [
        ("Größe Prüfer", "cp1252"),
        ("Côté arrière", "cp1252"),
        ("Ø 5 Sørensen año", "cp1252"),
        ("5 µm 10° €", "cp1252"),
        ("Tür", "utf-16"),
        ("ü¡", "utf-8-sig"),
        ("→±✅ Ø", "utf-8"),
        ("\x1b[2JŁ铆", "utf-8-sig"),
    ],
)
def test_read_joints_detects_encoding(joint_id, encoding):
    assert spr.read_joints(create_upload(joint_id, encoding))[0].id == joint_id


def test_header_notes_guessed_code_page():
    (row,) = spr.read_joints(create_upload("Rückwand", "cp1252"))
    assert (row.id, row.header.encoding) == ("Rückwand", "cp1252")
    assert [(note.code, note.values) for note in row.header.notes] == [("guessed_encoding", {"encoding": "cp1252"})]


@pytest.mark.parametrize(("joint_id", "encoding"), UNDETECTED)
def test_wrong_guess_is_noted_and_leaves_joint_unchanged(joint_id, encoding):
    (row,) = spr.read_joints(create_upload(joint_id, encoding))
    assert (row.joint, row.header.notes[0].code) == (JOINT, "guessed_encoding")


@pytest.mark.parametrize(("joint_id", "encoding"), [*UNDETECTED, ("Tür", "utf-16-le")])
def test_read_joints_uses_stated_encoding(joint_id, encoding):
    (row,) = spr.read_joints(create_upload(joint_id, encoding), encoding=encoding)
    assert (row.id, row.joint, row.header.notes) == (joint_id, JOINT, ())


def test_stated_utf8_skips_byte_order_mark():
    assert spr.read_joints(create_upload("A", "utf-8-sig"), encoding="utf-8")[0].header.headings[0] == "id"


@pytest.mark.parametrize(
    ("encoding", "code"), [("utf-8", "decoding_failed"), ("klingon", "unknown_encoding"), ("hex", "unknown_encoding")]
)
def test_read_joints_rejects_wrong_encoding(encoding, code):
    with pytest.raises(spr.InputError, match=rf"t\.csv: .*{encoding}") as raised:
        spr.read_joints(create_upload("Tür", "cp1252"), encoding=encoding)
    assert raised.value.reason.code == code


@pytest.mark.parametrize("sample_bytes", [100, 102, 104])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_stream_table_detects_encoding_from_truncated_sample(tmp_path, monkeypatch, encoding, sample_bytes):
    monkeypatch.setattr(source, "ENCODING_SAMPLE_BYTES", sample_bytes)
    (tmp_path / "t.csv").write_bytes(("id,curve\n" + "Größe,1\n" * 50).encode(encoding))
    assert [row.text("id") for row in stream_table(tmp_path / "t.csv", ["id"])] == ["Größe"] * 50


@pytest.mark.parametrize(
    ("encoding", "stated_encoding", "expected"),
    [("utf-8", None, "Tür"), ("cp1252", "cp1252", "Tür"), ("cp1252", None, r"T\xfcr")],
)
def test_stream_table_decodes_letters_after_ascii_sample(tmp_path, monkeypatch, encoding, stated_encoding, expected):
    monkeypatch.setattr(source, "ENCODING_SAMPLE_BYTES", 100)
    (tmp_path / "t.csv").write_bytes(("id,curve\n" + "a,1\n" * 50 + "Tür,2\n").encode(encoding))
    *_, last = stream_table(tmp_path / "t.csv", ["id"], encoding=stated_encoding)
    assert last.cells == (expected, "2")
