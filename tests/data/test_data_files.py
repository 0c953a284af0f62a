import csv
import io

import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from rootstar.data.files import read_table, write_csv, write_text
from rootstar.errors import InputError
from rootstar.formula.design import build_design

CLEAN = "dead,durée,group\nyes,0.5,low\nno,1250,high\nyes,,low\nno,2.25,high\nyes,4,low\n"
HEADER, *ROWS = CLEAN.splitlines()


def check(table):
    design = build_design("dead ~ durée + group", table)
    assert design.names == ("Intercept", "durée", "group[T.low]")
    assert_array_equal(design.matrix, [[1, 0.5, 1], [1, 1250, 0], [1, 2.25, 0], [1, 4, 1]])
    assert_array_equal(design.responses[0].values, [1, 0, 0, 1])


def saved(folder, content):
    path = folder / "data.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def with_row_names(corner):
    return "\n".join([corner + HEADER, *(f'"{number}",{row}' for number, row in enumerate(ROWS, 1))])


FORMS = {
    "clean": CLEAN,
    **{encoding: CLEAN.encode(encoding) for encoding in ["utf-8-sig", "utf-16", "cp1252"]},
    "decomposed accent": CLEAN.replace("é", "e\u0301"),
    "carriage returns": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",,", ",NA,").replace(",", "  "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands": CLEAN.replace("1250", '"1,250.0"'),
    "title": "Trial 3, final\n\n" + CLEAN,
    "padded title": "Trial 3,,\nYear,2024,\n,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,\n \n"),
    "footnote": CLEAN + "\nSource: the laboratory\n",
    "stray spaces": CLEAN.replace(",", " ,\u00a0"),
    "NA": CLEAN.replace(",,", ",NA,"),
    "write.csv": with_row_names('"",'),
    "write.table": with_row_names(""),
    "capitals": CLEAN.replace("yes,4,low", "Yes,4,Low.").replace("dead", "Dead"),
    "full width": CLEAN.replace("1250", "\uff11250"),
}


@pytest.mark.parametrize("form", FORMS)
def test_ordinary_files_give_the_clean_result(tmp_path, form):
    check(read_table(saved(tmp_path, FORMS[form])))


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    check(read_table("-"))


def test_parquet(tmp_path):
    pl.read_csv(CLEAN.encode()).write_parquet(tmp_path / "data.parquet")
    check(read_table(tmp_path / "data.parquet"))


def test_workbook_with_a_cover_sheet(tmp_path):
    path = tmp_path / "data.xlsx"
    with pd.ExcelWriter(path) as writer:
        pd.DataFrame({"About": ["Trial 3"]}).to_excel(writer, sheet_name="Cover", index=False)
        pd.read_csv(io.StringIO(CLEAN)).to_excel(writer, sheet_name="Data", startrow=2, startcol=1)
    for options in [{}, {"sheet": "Data"}, {"sheet": 2}, {"decimal": ","}]:
        check(read_table(path, **options))
    with pytest.raises(InputError, match="'Cover', 'Data'"):
        read_table(path, sheet="Results")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (HEADER, "no rows"),
        ("1,2\n3,4\n", "column names"),
        ("Title\n" + CLEAN.replace("2.25", "about 2"), r"'about 2' in row 4 \(line 6 of the file\)"),
        (CLEAN.replace("2.25", "2,25"), "Line 5 has 4 cells"),
        (CLEAN.replace("no,1250", '"no,1250'), "line 3"),
        (CLEAN + "Total,1256.75,\n", "summary"),
        (CLEAN.replace("group\n", "group\n-,days,-\n"), "units"),
        (CLEAN.replace("group", "dead"), "2 columns named 'dead'"),
        (b"PK\x03\x04 cut short", "workbook"),
        (b"PAR1 cut short PAR1", "Parquet"),
    ],
)
def test_unusable_files_name_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        check(read_table(saved(tmp_path, content)))


def test_an_ambiguous_decimal_mark_is_asked_for(tmp_path):
    path = saved(tmp_path, "x\ty\n1,250\t1\n2,500\t2\n")
    with pytest.raises(InputError, match="decimal mark"):
        build_design("~ x", read_table(path))
    assert read_table(path, decimal=",").to_pandas()["x"].tolist() == [1.25, 2.5]
    assert read_table(path, decimal=".").to_pandas()["x"].tolist() == [1250, 2500]


def test_one_column_with_decimal_commas(tmp_path):
    assert read_table(saved(tmp_path, "x\n1,5\n2,25\n3,5\n")).to_pandas()["x"].tolist() == [1.5, 2.25, 3.5]


def test_written_text_is_no_spreadsheet_formula(tmp_path):
    frame = pd.DataFrame({"=a": ["=1+1", "ok"], "b": [-1.5, 2.0]}, index=pd.Index(["-x / y", "z"], name="interest"))
    write_csv(frame, tmp_path / "out.csv")
    rows = list(csv.reader((tmp_path / "out.csv").read_text().splitlines()))
    assert rows == [["interest", "'=a", "b"], ["'-x / y", "'=1+1", "-1.5"], ["z", "ok", "2.0"]]


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def disk_full(path, content):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    path = saved(tmp_path, "old")
    monkeypatch.setattr("pathlib.Path.write_bytes", disk_full)
    with pytest.raises(InputError, match="No space"):
        write_text(path, "new")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_an_error_in_a_workbook_is_named(tmp_path):
    for column in (["1", "#DIV/0!", "2"], ["low", "#REF!", "high"]):
        pd.DataFrame({"y": [1, 2, 3], "x": column}).to_excel(tmp_path / "data.xlsx", index=False)
        with pytest.raises(InputError, match=f"'{column[1]}' in row 2"):
            build_design("y ~ x", read_table(tmp_path / "data.xlsx"))


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "Title\n\n" + CLEAN.replace(",", " ; ").replace(".", ",") + "\n\n",
        with_row_names(""),
        *(CLEAN + end for end in [",,\n", "no,NA,low\n", "no,<1,low\n", "no,3\n", "no,3,low,4\n", "Total,9,low\n"]),
        CLEAN + 'no,"1,5",low\n',
        HEADER + "\nstate,mg,name\n" + "\n".join(ROWS),
        "dead,durée,group\n1,2.0,1\n0,3,\n1,4,2\n0,1,1\n",
    ],
)
def test_long_files_are_read_as_short_ones_are(tmp_path, monkeypatch, content):
    def outcome():
        try:
            design = build_design("dead ~ durée + C(group)", read_table(saved(tmp_path, content)))
        except InputError as refusal:
            return str(refusal)
        return design.names, design.matrix.tolist(), design.responses[0].values.tolist(), design.notes

    short = outcome()
    monkeypatch.setattr("rootstar.data.bulk.FEWEST_LINES", 1)
    assert outcome() == short


@pytest.mark.parametrize("line", [0, -3, "2"])
def test_a_header_line_that_cannot_be(tmp_path, line):
    with pytest.raises(InputError, match="whole number from 1"):
        read_table(saved(tmp_path, CLEAN), header_line=line)
