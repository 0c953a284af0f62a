import csv
import datetime
import io

import openpyxl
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


def numbers(table, formula="~ 0 + x"):
    return build_design(formula, table).matrix[:, 0].tolist()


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
    "capitals": CLEAN.replace("yes,4,low", "Yes,4,low").replace("dead", "Dead"),
    "trailing separators": HEADER + "\n" + ",\n".join(ROWS) + ",\n",
    "space before quotes": CLEAN.replace(",high", ', "high"'),
    "comments": CLEAN.replace("no,2.25", "# checked, twice, or, more\nno,2.25"),
    "line break in a cell": HEADER + ",note\n" + ',"a,\nb"\n'.join(ROWS) + ",\n",
    "last cells left off": HEADER + ",note\n" + "\n".join(ROWS) + ",late",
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
        (CLEAN.replace("2.25", "2,25"), "Line 5 has more cells"),
        (CLEAN.replace("no,1250", '"no,1250'), "line 3"),
        (CLEAN + "Total,1256.75,\n", "summary"),
        (CLEAN.replace("group\n", "group\n-,days,-\n"), "units"),
        (CLEAN.replace("group", "dead"), "2 columns named 'dead'"),
        (CLEAN.replace("yes,4,low", "yes,4,Low."), "'Low.' in row 5"),
        (CLEAN.replace("4,low", '4,"low'), "quotation mark"),
        (CLEAN.replace("2.25,high", "2,25,"), "Line 5 has more cells"),
        (CLEAN + "Median,3.1,\n", "summary"),
        ("a," * 5000 + "b\n1,2\n" + "\n" * 5000, "limit"),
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
    assert numbers(read_table(path, decimal=",")) == [1.25, 2.5]
    assert numbers(read_table(path, decimal=".")) == [1250, 2500]


def test_one_column_with_decimal_commas(tmp_path):
    assert numbers(read_table(saved(tmp_path, "x\n1,5\n2,25\n3,5\n"))) == [1.5, 2.25, 3.5]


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
    ("line", "last"),
    [
        ("NA,b,", 1000.5),
        (" 7.25 ,b", 7.25),
        ('"1,234.5",b,', 1234.5),
        ("0.00000000000000000000125,b,", 1.25e-21),
        ('7,b,"two,\nlines"', 7),
        ("7,b," + "é" * 500, 7),
        (",,\n\nSource: the laboratory", 1000.5),
    ],
)
def test_an_unusual_line_far_down(tmp_path, line, last):
    body = "".join(f"{row}.5,{'ab'[row % 2]},\n" for row in range(1001))
    design = build_design("x ~ g", read_table(saved(tmp_path, f"x,g,note\n{body}{line}\n")))
    assert (design.responses[0].values[-1], design.names) == (last, ("Intercept", "g[T.b]"))


def test_lines_are_counted_past_a_line_break_in_a_cell(tmp_path):
    with pytest.raises(InputError, match=r"row 3 \(line 6 "):
        numbers(read_table(saved(tmp_path, 'x,note\n1,"a\nb"\n\n2,c\n<3,d\n')))


def test_a_header_that_lacks_a_name_is_asked_about(tmp_path):
    path = saved(tmp_path, "x,y\n1,30,2\n2,41,1\n3,63,3\n")
    with pytest.raises(InputError, match=r"row_names=True.*row_names=False.*decimal comma"):
        read_table(path)
    assert numbers(read_table(path, row_names=True)) == [30, 41, 63]
    assert numbers(read_table(path, row_names=False)) == [1, 2, 3]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("x;y\n900;1\n1,200;2\n", None),
        ("x;y\n900;1,5\n1,200;2\n", None),
        ("x\ty\n900\t1\n1.200\t2\n", None),
        ("x,y\n900,1\n1.200,2\n", None),
        ('x,y\n"1,100","1,2"\n"1,200","3,4"\n', None),
        ('x,y\n900,1.5\n"1,200",2\n', [900, 1200]),
        ("x;y\n1,021;1,5\n1,020;2\n", [1.021, 1.02]),
        ("x;y\n1.021;1.5\n1.020;2\n", [1.021, 1.02]),
        ("x\n1.021\n1.020\n", [1.021, 1.02]),
        ("x\n1,021\n1,020\n", None),
        ("x,y\n1,1\n1.125,2\n", [1, 1.125]),
    ],
)
def test_three_digits_after_a_mark(tmp_path, content, expected):
    if expected:
        assert numbers(read_table(saved(tmp_path, content))) == expected
    else:
        with pytest.raises(InputError, match="decimals or thousands"):
            numbers(read_table(saved(tmp_path, content)))


def test_merged_cells_and_dates_in_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    days = [datetime.datetime(1970, 1, 2), datetime.date(1970, 1, 4), datetime.datetime(1970, 1, 5, 12)]
    for row in [["Trial"], [], ["g", "day"], *zip(["a", None, "b"], days)]:
        book.active.append(row)
    for block in ("A1:B2", "A4:A5"):
        book.active.merge_cells(block)
    book.save(tmp_path / "data.xlsx")
    matrix = build_design("~ g + day", read_table(tmp_path / "data.xlsx")).matrix
    assert matrix[:, 1:].tolist() == [[0, 1], [0, 3], [1, 4.5]]


def test_parquet_keeps_a_declared_order(tmp_path):
    pd.DataFrame({"g": pd.Categorical(list("abca"), list("cab"), ordered=True)}).to_parquet(tmp_path / "data.parquet")
    assert build_design("~ g", read_table(tmp_path / "data.parquet")).names[1:] == ("g[T.a]", "g[T.b]")


@pytest.mark.parametrize("line", [0, -3, "2"])
def test_a_header_line_that_cannot_be(tmp_path, line):
    with pytest.raises(InputError, match="whole number from 1"):
        read_table(saved(tmp_path, CLEAN), header_line=line)
