import bz2
import csv
import gzip
import io
import lzma
import os
import pickle
import subprocess
import sys
import threading
import zipfile

import duckdb
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from leansvm.files import read, storage, write_rows
from leansvm.files.tables.table import MAX_COLUMNS

CLEAN = """size,town,day,kind
1.5,Zürich,2024-01-31,yes
-20.25,New York,2024-02-01,no
3,Zürich,2024-02-13,yes
,New York,2024-03-04,no
"""
HEADLESS = CLEAN.partition("\n")[2]
VALUES = [
    [1.5, -20.25, 3, None],
    ["Zürich", "New York"] * 2,
    ["2024-01-31", "2024-02-01", "2024-02-13", "2024-03-04"],
]


@pytest.fixture(scope="module")
def write(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")

    def write(content, name="data.dat"):
        path = folder / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


def cells(column):
    if getattr(column, "dtype", None) == "datetime64[s]":
        return [str(day).removesuffix("T00:00:00") for day in column]
    return [None if cell != cell else cell for cell in column.tolist()]


def values(data):
    return [cells(column) for column in data.X.columns.values()]


def with_cells(texts, separator="\t"):
    rows = (f"{text}{separator}{'ab'[place % 2]}\n" for place, text in enumerate(texts))
    return f"x{separator}y\n" + "".join(rows)


def zipped(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


SPACED = CLEAN.replace("New York", '"New York"').replace("\n,", "\nNA,")
FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": SPACED.replace(",", " "),
    "aligned": " " + SPACED.replace(",", "  \t").replace("\n", " \n "),
    "spaces and decimal commas": SPACED.replace(",", " ").replace(".", ","),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "spaces after separators": SPACED.replace(",", ",  "),
    "title": "Sales by town, 2024\n\n" + CLEAN,
    "padded titles": "Sales,,,\nExported,2024-05-01,,\n,,,\n" + CLEAN,
    "comments": "# one, two, three, four\n" + CLEAN,
    "empty rows": "\n" + CLEAN.replace("yes\n", "yes\n\n,,,\n") + "\n",
    "blank cells": CLEAN.replace("yes\n", "yes\n ,\t,\xa0,\n"),
    "a line of spaces": CLEAN.replace("yes\n", "yes\n  \n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": CLEAN.replace("yes", "yes,").replace("no", "no,"),
    "totals": CLEAN + "Total,,,2\n",
    "byte-order mark": "\ufeff" + CLEAN,
    "carriage returns": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("yes\n", "yes\r\n").rstrip(),
    "Unicode text of Excel": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zip": zipped({"sales.csv": CLEAN}),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_table_reads_as_the_clean_one(write, form):
    data = read(write(FORMS[form]))
    assert data.X.names == ["size", "town", "day"]
    assert values(data) == VALUES
    assert data.y.tolist() == ["yes", "no"] * 2


def test_zstd_both_ways(write, tmp_path):
    packed = tmp_path / "sales.zst"
    source = f"read_csv('{write(CLEAN)}')"
    duckdb.execute(f"COPY (FROM {source}) TO '{packed}' (FORMAT csv, COMPRESSION zstd)").fetchall()
    assert values(read(packed)) == VALUES
    storage.write_packed(packed, HEADLESS.encode())
    assert packed.read_bytes() != HEADLESS.encode() and values(read(packed)) == VALUES
    with pytest.raises(ValueError, match="truncated or damaged"):
        read(write(packed.read_bytes()[:-9]))


@pytest.mark.parametrize("name", ["a[1]*.csv", "it's.csv.gz", "x=1.parquet", "é ?.txt"])
def test_the_name_of_a_file_means_nothing(write, name):
    write("other,table\n1,2\n", "a1.csv")
    assert values(read(write(CLEAN, name))) == VALUES


def test_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[FORMS["gzip"]], daemon=True).start()
    assert values(read(pipe)) == VALUES


def test_column_names_are_only_text(write):
    assert len(read(write('a,"b" c\n1,2\n3,4\n')).y) == 2
    data = read(write('"a"" FROM x; --",A,a,a,,y\n1,2,3,4,5,p\n6,7,8,9,0,q\n'), drop=["a"])
    assert data.X.names == ['a" FROM x; --', "A", "a.1", "Unnamed: 4"]


@pytest.mark.parametrize(
    ("text", "names", "n_rows"),
    [
        (HEADLESS, ["column 1", "column 2", "column 3"], 4),
        ("p,x,yes\ne,x,no\np,b,no\ne,b,yes\n", ["column 1", "column 2"], 4),
        ("cap,stem,safe\np,x,yes\ne,x,no\np,b,no\n", ["cap", "stem"], 3),
        ("400,402,class\n0.1,0.5,a\n0.3,0.2,b\n0.1,0.1,a\n0.2,0.1,b\n", ["400", "402"], 4),
        ("0,1,2\n" + "0.5,1.5,1\n0.25,0.5,0\n" * 6, ["0", "1"], 12),
        ("0 1 2\n3 1 2\n0 5 1\n", ["column 1", "column 2"], 3),
        ("# a b y\n1 2 0\n3 4 1\n", ["a", "b"], 2),
        ('"a","y"\n"1",5,0\n"2",7,1\n', None, 2),
        ('"a","b","y"\n"1",5,2,0\n"2",7,3,1\n', ["Unnamed: 0", "a", "b"], 2),
        ("1 12:30 5.5 a\n2 13:10 6.5 b\n", ["column 1", "column 2", "column 3"], 2),
        ("2024-01-01 12:30,5,1\n2024-01-02 12:30,6,0\n", ["column 1", "column 2"], 2),
        ("day at y\n1 12:30 5\n2 13:10 6\n", ["day", "at"], 2),
    ],
)
def test_the_first_row_is_a_header_unless_it_is_like_the_others(write, text, names, n_rows):
    data = read(write(text))
    assert (data.X.names, len(data.y)) == (names or ["Unnamed: 0", "a"], n_rows)


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["1,234.5", "12", "$3", "(4)", "5-", "50%"], [1234.5, 12, 3, -4, -5, 0.5]),
        (["1.234,5", "1.000", "2\xa0000", "\N{MINUS SIGN}1,5 €"], [1234.5, 1000, 2000, -1.5]),
        (["1.234", "1e3", "+.5", "7."], [1.234, 1000, 0.5, 7]),
        (["NA", "1", "?", "n/a", "-", "nan", "2"], [None, 1, None, None, None, None, 2]),
        (["1", "2", "3+", "1", "3+", "2"], ["1", "2", "3+", "1", "3+", "2"]),
        (["01/02/2024", "13/02/2024"], ["2024-02-01", "2024-02-13"]),
        (["1/2/24", "2/13/24 2:30 PM"], ["2024-01-02", "2024-02-13T14:30:00"]),
        (["01.02.2024", "1 Feb 2024", "February 1st, 2024", "2024/2/1"], ["2024-02-01"] * 4),
        (
            ["2024-02-01T11:30:00+02:00", "2024-02-01 09:30", ""],
            ["2024-02-01T09:30:00"] * 2 + ["NaT"],
        ),
        (["1.2.10", "1.3.11"], ["1.2.10", "1.3.11"]),
    ],
)
def test_spellings_of_numbers_and_dates(write, texts, expected):
    assert values(read(write(with_cells(texts)))) == [expected]


WITH_UNITS = with_cells([f"{7 * size} kg" for size in range(12)])


@pytest.mark.parametrize(
    ("content", "message", "settings", "first"),
    [
        (with_cells(["1,234", "5"]), "line 2: '1,234' .*--decimal", {"decimal": "point"}, 1234),
        (with_cells(["9", "1.234"], ";"), "line 3: .*--decimal", {"decimal": ","}, 9),
        (with_cells(["01/02/2024"] * 2), "line 2: .*--dates", {"dates": "mdy"}, "2024-01-02"),
        (CLEAN.encode("cp1252"), "line 2: .*--encoding cp1252", {"encoding": "cp1252"}, 1.5),
        (CLEAN.replace("3,Z", "three,Z"), "line 4: .*'three'.*--numbers", {"numbers": [1]}, 1.5),
        (CLEAN.replace("3,Z", "inf,Z"), "line 4: .*--categories", {"categories": "size"}, "1.5"),
        (CLEAN.replace("02-13", "02-30"), "line 4: .*holds dates.*--drop", {"drop": ["DAY"]}, 1.5),
        (WITH_UNITS, "line 2: .*with a unit.*--numbers", {"numbers": ["x"]}, 0),
        ("x,9,3,0\n1,2,3,1\n4,5,6,0\n", "line 1: .*--header", {"header": True}, 1),
        ("x~y\n1~a\n2~b\n", "--separator", {"separator": "~"}, 1),
    ],
    ids=range(10),
)
def test_a_message_names_the_option_that_settles_it(write, content, message, settings, first):
    with pytest.raises(ValueError, match=message):
        read(write(content))
    assert values(read(write(content), **settings))[0][0] == first


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        (CLEAN + "1,2\n", {}, "line 6: it has 2 cells, but the table has 4"),
        (CLEAN + "1,a,2024-01-01,no,5\n", {}, "line 6: it has 5 cells"),
        (CLEAN.replace(",no", ',"no', 1), {}, "line 3: a quotation mark"),
        ('[{"a": 1},\n{"a": 2}]', {}, "it is JSON"),
        ("x,y\n0.5,1\n0.5,1,000\n0.5,10,000\n", {}, "line 2: .*2 cells, but .* 3"),
        ("a,b\n", {}, "a header but no rows"),
        ("a,b\n1,\n2,NA\n", {}, "no row has a label"),
        (CLEAN, {"target": "colour"}, "--target: there is no column 'colour'.*'size', 'town'"),
        (CLEAN, {"target": "day", "drop": "town,day"}, "both --target and in --drop"),
        (CLEAN, {"encoding": "klingon"}, "no known encoding"),
        (zipped({"xl/workbook.xml": "", "b": ""}), {}, "save the sheet as CSV"),
        (zipped({"a.csv": CLEAN, "b.csv": CLEAN}), {}, "a.csv, b.csv; unpack it"),
        (b"PAR1\x15\x00 and no more", {}, "truncated or damaged"),
        ("1," * MAX_COLUMNS + "1\n", {}, "the limit for a table is 25,000"),
    ],
    ids=range(14),
)
def test_faults_are_named(write, content, settings, message):
    with pytest.raises(ValueError, match=message):
        read(write(content), **settings)


def test_what_the_first_rows_do_not_show(write):
    rows = [f"{row % 7};k{row % 3};{row % 2}\n" for row in range(12_000)]
    start = "n;kind;y\n" + "".join(rows)
    data = read(write(start + "2,5; k1 ;1\n3;new;0\n;;1\n"))
    assert [column[-4:] for column in values(data)] == [[1, 2.5, 3, None], ["k2", "k1", "new", ""]]
    assert sorted(data.X.columns["kind"].values) == ["", "k0", "k1", "k2", "new"]
    with pytest.raises(ValueError, match=r"line 12005: column 'n' .* 'oops'"):
        read(write(start + '1;"two\nlines";\n\noops;k1;1\n'))
    with pytest.raises(ValueError, match="line 12002: it has 2 cells"):
        read(write(start + "1;k1\n"))


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["1", "-1", "", "NA"], [1, -1]),
        (["01", "1", "02"], ["01", "1", "02"]),
        (["1.0", "0.0", "1.0", "1"], [1, 0, 1, 1]),
        (["1", "10", '"1,000"', '"10,000"'], ["1", "10", "1,000", "10,000"]),
        (["TRUE", "FALSE", "NA"], [True, False]),
        (["EU", "NA", "", "ZA"], ["EU", "NA", "ZA"]),
        (["+", "-", "None", "?"], ["+", "-", "None"]),
        (["0.5", "2"], [0.5, 2.0]),
        (["9007199254740993", "9007199254740992"], [2**53 + 1, 2**53]),
    ],
)
def test_labels_get_their_plain_type_and_rows_without_one_are_counted(write, labels, expected):
    data = read(write("x,y\n" + "".join(f"0.5,{label}\n" for label in labels)))
    assert repr(data.y.tolist()) == repr(expected)
    skipped = f"Skipped {len(labels) - len(expected)} of {len(labels)} rows without a label."
    assert (skipped in data.notes) == (len(expected) < len(labels))


CELLS = st.text('ab é,;"\n\t', max_size=5).map(lambda text: f"k{text}k")


@given(
    st.lists(st.tuples(st.floats(-1e9, 1e9), CELLS, st.sampled_from(["p", "q", ""])), max_size=6),
    st.sampled_from(",;\t"),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_what_the_csv_module_writes_is_read_and_copied_exactly(write, rows, sign, end, encoding):
    def line(row):
        csv.writer(text := io.StringIO(), delimiter=sign, lineterminator=end).writerow(row)
        return text.getvalue()

    rows, header = [(0.5, "k", "p"), *rows], line(["x", "text", "y"])
    data = read(write((header + (sign * 2 + end).join(map(line, rows))).encode(encoding)))
    labelled = [row for row in rows if row[2]]
    assert list(zip(*values(data), data.y, strict=True)) == labelled
    write_rows(data, np.arange(len(labelled))[::-2], kept := write("", "kept"))
    assert kept.read_bytes() == (header + "".join(map(line, labelled[::-2]))).encode(encoding)


@given(st.text('01a.,;"\n\r\t #:-', max_size=40))
def test_any_text_is_read_or_refused_by_name(write, text):
    path = write(text)
    try:
        assert read(path).X.shape[0] > 0
    except ValueError as error:
        assert str(path) in str(error)


def test_parquet_parts_keep_their_types_and_order(tmp_path):
    for part in (10, 2):
        duckdb.execute(
            f"COPY (SELECT ({part} + range / 2)::DECIMAL(5, 1) AS \"it's\", 'k' || range AS kind, "
            "DATE '2024-01-01' + range::INT AS day, [range] AS list, nullif(range, 1) > 0 AS y, "
            f"range AS __index_level_0__ FROM range(3)) "
            f"TO '{tmp_path}/part-{part}' (FORMAT parquet)"
        ).fetchall()
    with pytest.raises(ValueError, match=r"'list' holds lists.*--drop"):
        read(tmp_path / "part-2")
    data = pickle.loads(pickle.dumps(read(f"{tmp_path}/part-*", drop=["list"])))
    assert values(data) == [[2, 3, 10, 11], ["k0", "k2"] * 2, ["2024-01-01", "2024-01-03"] * 2]
    assert repr(data.y.tolist()) == "[False, True, False, True]"

    write_rows(data, np.array([3, 0]), tmp_path / "kept")
    parts = f"FROM read_parquet(['{tmp_path}/part-2', '{tmp_path}/part-10'])"
    every, kept = duckdb.sql(parts), duckdb.sql(f"FROM read_parquet('{tmp_path}/kept')")
    assert (kept.columns, kept.types) == (every.columns, every.types)
    assert kept.fetchall() == every.fetchall()[::-5]


def test_parts_in_text(tmp_path):
    (tmp_path / "1.csv").write_text("code,y\n1,a\n2,b")
    (tmp_path / "2.csv").write_text("code,y\nx,a\nz,b\n")
    data = read(f"{tmp_path}/*.csv")
    assert values(data) == [["1", "2", "x", "z"]]
    write_rows(data, np.array([1, 2]), tmp_path / "kept")
    assert (tmp_path / "kept").read_text() == "code,y\n2,b\nx,a\n"
    (tmp_path / "2.csv").write_text("code,y\n3,a\nz,b\n")
    with pytest.raises(ValueError, match=r"2\.csv, line 3: .*'z'"):
        read(f"{tmp_path}/*.csv")
    (tmp_path / "2.csv").write_text("other,y\n3,a\n")
    with pytest.raises(ValueError, match="does not have the format and columns"):
        read(f"{tmp_path}/*.csv")


def test_reading_loads_neither_pandas_nor_scikit_learn(write):
    script = (
        "import sys; from leansvm.files import read; assert 'duckdb' not in sys.modules; "
        "read(sys.argv[1]); print(*{'pandas', 'pyarrow', 'sklearn'} & set(sys.modules))"
    )
    path = write(CLEAN + HEADLESS * 3000)
    assert subprocess.check_output([sys.executable, "-c", script, path], text=True) == "\n"


@pytest.mark.parametrize("units", ["m²,,,", "[kg],-,date,", "°C,name,d,"])
def test_a_row_of_units_is_skipped(write, units):
    header, _, rest = CLEAN.partition("\n")
    data, clean = read(write(f"{header}\n{units}\n{rest}")), read(write(CLEAN))
    assert any("units" in note for note in data.notes) and data.y.tolist() == clean.y.tolist()
    np.testing.assert_array_equal(data.X.columns["size"], clean.X.columns["size"])


def test_a_first_row_with_a_stray_word_is_not_taken_for_units(write):
    with pytest.raises(ValueError, match=r"line 2.*'broken'"):
        read(write("size,kind\nbroken,no\n" + "1.5,yes\n2.5,no\n" * 20))


@pytest.mark.parametrize("separator", [",", ";"])
def test_a_very_wide_table_is_read_as_a_narrow_one(write, monkeypatch, separator):
    columns = [
        ["1.5", "-2e3", "", "NA"],
        ["3", "4", "007", "5"],
        ["a", "b", " a", ""],
        ["2024-01-31", "", "2024-02-13 10:00", "2024-03-04"],
        ["1", "2", "3", "4.25"],
        ["no", "yes", "no", "yes"],
    ]
    text = "\n".join(map(separator.join, ["abcdef", *list(zip(*columns, strict=True)) * 12]))
    path = write(text.replace(".", ",") if separator == ";" else text)
    narrow = read(path).X
    monkeypatch.setattr("leansvm.files.tables.text._WIDE", 0)
    monkeypatch.setattr("leansvm.files.tables.text._PLANNING", 1000)
    monkeypatch.delattr("leansvm.files.tables.text.TextFile._load")
    for name, column in read(path).X.columns.items():
        own = [
            each if isinstance(each, np.ndarray) else each.values[each.codes]
            for each in (column, narrow.columns[name])
        ]
        np.testing.assert_array_equal(*own, strict=True)
