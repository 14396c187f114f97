import io

import openpyxl
import pytest

from cdcgen_jax.data import open_source
from cdcgen_jax.errors import UserError

IMAGES = {"img/a.png": 1, "img/b é.png": 2}
CLEAN = "file,label\nimg/a.png,10\nimg/b é.png,2\n"
EXPECTED = [(1, "10"), (2, "2")]

FORMS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "title": "My labels, version 2\n\n" + CLEAN.replace(",", ";"),
    "blank rows": CLEAN.replace("\n", "\n\n,\n"),
    "other header": CLEAN.replace("file,label", "File Name, CLASS"),
    "foreign header": CLEAN.replace("file,label", "Datei,Klasse"),
    "no header": CLEAN.removeprefix("file,label\n"),
    "backslashes": CLEAN.replace("img/", ".\\img\\"),
    "another machine's paths": CLEAN.replace("img/", "C:\\Data\\IMG\\"),
    "bare names": CLEAN.replace("img/", "").replace(".png", ""),
    "decomposed accents": CLEAN.replace("é", "e\u0301"),
    "whole numbers with a point": CLEAN.replace(",10", ",10.0"),
    "repeated": CLEAN + CLEAN,
    "other columns": 'id,label,file,note\n0, "10" ,img/a.png,"x, y"\n1,2,img/b é.png,\n',
}


@pytest.mark.parametrize("form", FORMS)
def test_forms(make_folder, options, contents, form):
    assert contents(open_source(str(make_folder(IMAGES | {"Labels.CSV": FORMS[form]})), options)) == EXPECTED


def test_workbook(make_folder, options, contents):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Notes"])
    sheet = book.create_sheet()
    for row in (["Labels"], [], [None, "File", "Label"], [None, "img/a.png", 10], [None, "img/b é.png", 2.0]):
        sheet.append(row)
    book.save(file)
    assert (
        contents(open_source(str(make_folder(IMAGES | {"labels.xlsx": file.getvalue()})), options))
        == EXPECTED
    )


@pytest.mark.parametrize(
    "files",
    [
        {"train/a.png": 1, "train/b.png": 2, "train/labels.csv": "a.png,x\nb.png,y"}
        | {"test/a.png": 3, "test/labels.csv": "a.png,y"},
        {
            "a.png": 3,
            "b.png": 1,
            "c.png": 2,
            "labels.csv": "file,label,split\na,y,test\nb,x,train\nc,y,train",
        },
    ],
)
def test_splits(make_folder, options, contents, files):
    source = open_source(str(make_folder(files)), options)
    assert (source.train_count, contents(source)) == (2, [(1, "x"), (2, "y"), (3, "y")])


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (CLEAN + "gone.png,2\nlost.png,2", "row 4: 'gone.png' is missing.*row 5: 'lost.png'"),
        (CLEAN + "img/a.png,2", "row 4: 'img/a.png' has conflicting labels: '2' here, '10' in row 2"),
        (CLEAN.replace(",2", ","), "no label .'img/b é.png'"),
        (CLEAN.replace(",2", ",shirt, red"), "row 3.*more than 2 cells"),
        (CLEAN.encode("cp1252"), "not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("file,label\n", "no rows"),
        ("a,b,c\n1,2,3", "header row: file,label"),
    ],
)
def test_refused(make_folder, options, table, cause):
    with pytest.raises(UserError, match=f"(?s){cause}"):
        open_source(str(make_folder(IMAGES | {"labels.csv": table})), options)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("cat/a.png,dog\ndog/a.png,cat", "conflicting labels"),
        ("a.png,cat", "could be 'cat/a.png' or 'dog/a.png'"),
    ],
)
def test_refused_beside_class_folders(make_folder, options, table, cause):
    with pytest.raises(UserError, match=cause):
        open_source(str(make_folder({"cat/a.png": 1, "dog/a.png": 2, "labels.csv": table})), options)


def test_look_alike_classes_are_pointed_out(make_folder, options, caplog):
    source = open_source(str(make_folder(IMAGES | {"labels.csv": "a.png,cat\nb é.png,Cat."})), options)
    assert source.class_names == ("cat", "Cat.")
    assert "look alike but are separate classes: 'cat', 'Cat.'" in caplog.text
