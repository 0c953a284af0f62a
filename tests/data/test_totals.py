"""A row of totals is refused whatever its label, and an observation is not."""

import numpy as np
import pandas as pd
import pytest

from rootstar.data.files import read_table
from rootstar.errors import InputError
from rootstar.formula.design import build_design

Y = [3.2, 4.1, 6.3, 7.9, 6.0, 9.4, 7.7, 11.2, 8.1, 13.5, 9.9, 12.0]
BODY = "id,x,y\n" + "".join(f"S{x},{x},{y}\n" for x, y in enumerate(Y, 1))


def rows(folder, text, **options):
    (folder / "data.csv").write_text(text, encoding="utf-8")
    return build_design("y ~ 1", read_table(folder / "data.csv", **options)).nobs


@pytest.mark.parametrize(
    "ending",
    [
        ",78,99.3",
        "合計,78,99.3",
        "\nSumme,,99.3",
        "Moyenne,6.5,8.275",
        "All,6.5,99.3",
        "Mittel,6.5,8.3\nSA,3.6,3\nSF,1.04,.9\nMin,1,3.2\nMax,12,13.5",
        "Zwischensumme,78,99.3\n" + BODY.partition("\n")[2],
    ],
)
def test_a_summary_is_refused_until_the_last_line_is_given(tmp_path, ending):
    with pytest.raises(InputError, match=r"row 13 .* last_line|row 13 .*\(last_line"):
        rows(tmp_path, BODY + ending)
    assert rows(tmp_path, BODY + ending, last_line=13) == 12


def test_the_last_line_may_declare_an_observation(tmp_path):
    assert rows(tmp_path, BODY + "S13,78,99.3", last_line=14) == 13


def test_the_total_of_two_rows(tmp_path):
    with pytest.raises(InputError, match="row 3"):
        rows(tmp_path, "arm,y,n\nactive,3,10\ncontrol,5,10\nboth,8,20\n")


def test_the_total_of_a_long_file(tmp_path):
    with pytest.raises(InputError, match="row 1001"):
        rows(tmp_path, "y\n" + "".join(f"{y}\n" for y in [*range(1000), 499_500]))


def test_the_margins_of_a_frame():
    frame = pd.DataFrame({"x": range(1, 13), "y": Y})
    frame.loc["All"] = frame.sum()
    with pytest.raises(InputError, match="row 13"):
        build_design("y ~ x", frame)


@pytest.mark.parametrize(
    "text",
    [
        BODY + "S13,13,99.3",
        "y\n0\n1\n2\n3\n",
        "x,y\n1,0\n2,1\n3,1\n4,3\n",
        "x,n,y\n0,6,0\n1,6,2\n2,6,3\n3,6,5\n",
        "a,b,y\n150,1,4\n170,1,6\n150,3,5\n170,3,5\n160,2,5\n",
        "g,y\na,1.2\nb,3.4\na,2.9\nb,2.5\n",
    ],
)
def test_coincidences_are_observations(tmp_path, text):
    assert rows(tmp_path, text) == len(text.split()) - 1


def test_sparse_counts_are_observations(tmp_path):
    rng = np.random.default_rng(0)
    for _ in range(30):
        counts = pd.DataFrame(rng.poisson(0.2, (30, 8)), columns=list("abcdefgy")).rename(index="S{}".format)
        assert rows(tmp_path, counts.to_csv(index_label="id")) == 30


def test_a_labelled_total_of_a_few_small_numbers_in_a_frame():
    frame = pd.DataFrame({"arm": [*"abcd", "Gesamt"], "y": [1, 4, 2, 5, 12], "n": [10, 10, 10, 10, 40]})
    with pytest.raises(InputError, match="row 5"):
        build_design("y ~ 1", frame)
