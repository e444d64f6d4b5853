"""Every form in which people save a table gives the same result as a clean table."""

import csv
import io
import zipfile
from datetime import datetime

import pytest
from openpyxl import Workbook

import octcadx
from octcadx import UserError
from octcadx.tables.synonyms import match_class_name
from support import write_scan, write_table

SCANS = [
    ["path", "patient", "label", "clock", "site", "date"],
    ["scans/a.tif", "007", "HSIL", "3", "郑州", "2026-03-04"],
    ["scans/b.tif", "007", "MI", "12", "郑州", "2026-03-04"],
]
LABELS = [
    ["path", "frame", "patch", "label"],
    ["scans/a.tif", "0", "0", "HSIL"],
    ["scans/b.tif", "1", "0", "MI"],
]
PATHOLOGY = [["patient", "clock", "diagnosis"], ["007", "3", "HSIL"], ["007", "12", "MI"]]
CHINESE = {"path": "文件名", "patient": "患者编号", "label": "标签", "clock": "钟点"}


def as_text(encoding="utf-8", suffix=".csv", swaps=None, **dialect):
    def save(rows, folder):
        text = io.StringIO()
        csv.writer(text, **dialect).writerows([(swaps or {}).get(c, c) for c in r] for r in rows)
        (folder / f"table{suffix}").write_bytes(text.getvalue().encode(encoding))
        return folder / f"table{suffix}"

    return save


def as_workbook(rows, folder, change=lambda sheet: None):
    """Typed as in Excel: on a second sheet, under a title, with numbers and dates as such."""
    book = Workbook()
    book.active["A1"] = "Notes"
    sheet = book.create_sheet("数据")
    sheet["B1"] = "Our scans"
    sheet.merge_cells("B1:E2")
    for line, cells in enumerate(rows, 4):
        for column, text in enumerate(cells, 2):
            value = datetime.fromisoformat(text) if "2026" in text else text
            cell = sheet.cell(line, column, int(text) if text.isdecimal() else value)
            if text == "007":
                cell.number_format = "000"
    change(sheet)
    book.save(folder / "table.xlsx")
    return folder / "table.xlsx"


def with_merged_patients(rows, folder):
    def merge(sheet):
        for cell in sheet[4]:
            if cell.value == "patient":
                sheet.merge_cells(f"{cell.column_letter}5:{cell.column_letter}6")

    return as_workbook(rows, folder, merge)


@pytest.fixture(autouse=True)
def two_scans(tmp_path):
    for seed, name in enumerate("ab"):
        write_scan(tmp_path / "scans" / f"{name}.tif", seed)


@pytest.mark.parametrize(
    "save",
    [
        as_text(),
        as_text("utf-8-sig", delimiter=";", quoting=csv.QUOTE_ALL),
        as_text("utf-16", ".txt", delimiter="\t"),
        as_text(lineterminator="\r"),
        as_text(swaps={"HSIL": "CIN2", "3": "03", "scans/a.tif": "Scans\\A.TIF"}),
        as_text(swaps={"HSIL": "cin III", "3": "C03", "patient": "Patient ID", "path": "File"}),
        as_text(swaps=CHINESE | {"HSIL": "CIN\u2162", "MI": "慢性宫颈炎", "3": "3点"}),
        as_workbook,
        with_merged_patients,
    ],
)
def test_every_form_gives_the_clean_result(study, tmp_path, save):
    assert octcadx.import_table(study, save(SCANS, tmp_path)).failures == []
    assert [(s.patient, s.pathology, s.clock, s.site, s.day) for s in study.scans.all()] == [
        ("007", "HSIL", 3, "郑州", "2026-03-04"),
        ("007", "MI", 12, "郑州", "2026-03-04"),
    ]
    octcadx.import_patch_labels(study, save(LABELS, tmp_path))
    labels = [(x.scan, x.window.frame, x.answer) for x in study.labels.all()]
    assert labels == [(1, 0, "HSIL"), (2, 1, "MI")]
    assert octcadx.import_pathology(study, save(PATHOLOGY, tmp_path)).biopsies == 2
    biopsies = octcadx.read_exam(study, 1).biopsies
    assert {(one.clock, one.diagnosis) for one in biopsies} == {(3, "HSIL"), (12, "MI")}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda sheet: sheet.cell(6, 3, 410105199001011234), "line 6.*rounded"),
        (lambda sheet: sheet.cell(6, 3, "#REF!"), "line 6.*error"),
        (lambda sheet: sheet.cell(6, 4, "=D5"), "formula in D6"),
        (lambda sheet: sheet.cell(6, 4, "no CIN2"), "line 6.*not one of"),
        (lambda sheet: sheet.parent.copy_worksheet(sheet), "several sheets"),
    ],
)
def test_a_workbook_that_is_ambiguous_is_refused_whole(study, tmp_path, change, cause):
    with pytest.raises(UserError, match=cause):
        octcadx.import_table(study, as_workbook(SCANS, tmp_path, change))
    assert study.scans.all() == []


def test_a_file_that_is_no_readable_table_is_named_with_what_to_do(study, tmp_path):
    (tmp_path / "old.xls").touch()
    (tmp_path / "cut.xlsx").write_bytes(as_workbook(SCANS, tmp_path).read_bytes()[:-99])
    zipfile.ZipFile(tmp_path / "other.xlsx", "w").close()
    for table, cause in (
        (as_text("gbk")(SCANS, tmp_path), "line 2: .*not UTF-8.*Save it"),
        (tmp_path / "old.xls", "save it as"),
        (tmp_path / "cut.xlsx", "damaged"),
        (tmp_path / "other.xlsx", "not an Excel"),
    ):
        with pytest.raises(UserError, match=f"{table.name}.*{cause}"):
            octcadx.import_table(study, table)


def test_rows_that_match_nothing_are_listed_by_line(study, tmp_path):
    table = write_table(tmp_path, "path,patient", "scans/a.tif,1", "", "scans/c.tif,2")
    (failure,) = octcadx.import_table(study, table).failures
    assert "line 4" in failure and "c.tif" in failure
    table = write_table(tmp_path, "path,frame,patch,label", "scans/b.tif,0,0,MI")
    (failure,) = octcadx.import_patch_labels(study, table).failures
    assert "line 2" in failure and "not in the study" in failure


@pytest.mark.parametrize(
    ("form", "shown"),
    [("000_ ", "007"), ("000;@", "007"), ("00\\-000", "00-007"), ('"P"00', "P07"), ("0.00", "7")],
)
def test_a_number_is_read_as_excel_shows_it(study, tmp_path, form, shown):
    table = as_workbook(SCANS, tmp_path, lambda sheet: setattr(sheet["C5"], "number_format", form))
    octcadx.import_table(study, table)
    assert study.scans.get(1).patient == shown


@pytest.mark.parametrize("typed", ["1007.0", '="1007"', "'1007"])
def test_a_split_holds_for_any_form_of_an_id_and_for_a_lost_file(study, tmp_path, typed):
    rows = ["lost.tif,1007,test", f"scans/a.tif,{typed},"]
    octcadx.import_table(study, write_table(tmp_path, "path,patient,split", *rows))
    assert [(scan.patient, scan.split) for scan in study.scans.all()] == [("1007", "test")]


@pytest.mark.parametrize(
    ("meant", "forms"),
    [
        (
            "HSIL",
            ["CIN II-III", "CIN\u2161-\u2162级", "CIN1-2", "HSIL/CIN2", "CIN3 (HSIL)", "CIN-II"],
        ),
        ("LSIL", ["CIN-1", "CIN I", "LSIL (CIN1)"]),
        ("CC", ["鳞状细胞癌"]),
        (None, ["no CIN2", "2/3", "CIN", "CIN2?"]),
    ],
)
def test_a_diagnosis_has_its_usual_names(meant, forms):
    assert [match_class_name(form, ["HSIL", "LSIL", "CC"]) for form in forms] == [meant] * len(
        forms
    )


def test_pathology_is_not_taken_from_a_clinical_diagnosis_beside_it(study, tmp_path):
    octcadx.import_table(study, as_text()(SCANS, tmp_path))
    table = write_table(tmp_path, "patient,clock,Diagnosis,Pathology", "007,5,MI,CC")
    assert "diagnosis" in octcadx.import_pathology(study, table).notes[0]
    assert (5, "CC") in {(x.clock, x.diagnosis) for x in octcadx.read_exam(study, 1).biopsies}


@pytest.mark.parametrize("day", ["250103", "25/01/03"])
def test_a_date_whose_year_may_come_first_or_last_is_refused(study, tmp_path, day):
    with pytest.raises(UserError, match="not one clear date"):
        octcadx.import_table(
            study, write_table(tmp_path, "path,patient,date", f"scans/a.tif,1,{day}")
        )
