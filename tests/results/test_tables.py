"""A result's text, data frame and JSON come from one list of columns."""

import pytest
from scipy import stats

import rootstar as rs

ASSAY = {"dose": [1, 2, 4, 8, 16], "dead": [0, 1, 3, 5, 6]}
FIT = rs.fit("dead ~ log(dose)", ASSAY, "binomial", trials=6)
SLOPE = FIT.infer("log(dose)")


@pytest.mark.parametrize(
    ("make", "index", "columns"),
    [
        (FIT.summary, "parameter", "estimate standard_error lower upper pvalue method"),
        (SLOPE.compare, "method", "estimate lower upper used pvalue"),
        (SLOPE.likelihoods, "kind", "estimate lower upper"),
        (
            SLOPE.coverage,
            "procedure",
            "coverage too_high too_low coverage_error too_high_error too_low_error unanswered replicates exact method "
            "truth",
        ),
    ],
)
def test_the_frame_and_the_records_hold_the_same_numbers(make, index, columns):
    result = make()
    table = result.table
    assert table.index.name == index
    assert [column for column in table if column in columns.split()] == columns.split()
    assert len(result.cells) == len(table) + 1
    for record in result.records():
        assert {key: record[key] for key in table} == table.loc[record[index]].to_dict()


def test_a_missing_entry_is_a_dash_a_nan_and_a_null():
    summary = rs.fit("dead ~ dose", ASSAY).summary()
    assert summary.cells[-1][summary.cells[0].index("p-value")] == "-"
    assert summary.table["pvalue"].isna().tolist() == [False, False, True]
    assert summary.as_dict()["parameters"]["sigma"]["pvalue"] is None


def test_the_title_names_the_success():
    x = [1, 2, 3, 4, 5, 6]
    assert "success is 'yes'" in rs.fit("y ~ x", {"x": x, "y": ["no", "yes"] * 3}, "binomial").title
    assert "success" not in rs.fit("y ~ x", {"x": x, "y": [False, True] * 3}, "binomial").title


def test_the_estimate_to_report_is_the_median_unbiased_one():
    fit = rs.fit("dead ~ dose", ASSAY)
    median = fit.params["sigma"] * (5 / stats.chi2.median(3)) ** 0.5
    assert fit.summary().table.loc["sigma", "median_unbiased"] == pytest.approx(median, rel=1e-4)
    assert f"Report {median:.4g} as" in fit.infer("sigma").compare().verdict


def test_corrected_limits_are_labelled_so():
    counts = rs.fit("dead ~ dose", ASSAY, "binomial", trials=6).infer("dose")
    assert [row[0] for row in counts.compare(continuity=True).cells[1:4]] == [
        "wald",
        "profile",
        "rstar with continuity",
    ]
