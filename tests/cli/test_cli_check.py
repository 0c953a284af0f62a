"""`rootstar check` gives what the library does, and other commands say when a model fails."""

import json
import shlex
from pathlib import Path

import pandas as pd
import pytest
from checks_support import ASSAY
from pytest import approx

import rootstar as rs
from rootstar.cli import main

MODEL = 'assay.csv "dead ~ log(dose)" --family binomial --trials 30'
FIT = rs.fit("dead ~ log(dose)", ASSAY, "binomial", trials=30)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    ASSAY.to_csv("assay.csv", index=False)

    def run(command, flags="", status=0):
        assert main(shlex.split(f"{command} {MODEL} {flags}")) == status
        return capsys.readouterr()[status // 2]

    return run


def test_text_json_tables_and_picture(run):
    checks = FIT.check()
    assert run("check") == f"{checks}\n"
    facts = json.loads(run("check", "--json --csv table.csv --residuals residuals.csv --plot fit.png"))
    assert (facts["aic"], facts["failed"][0]) == (approx(FIT.aic), "dispersion")
    assert {name: row["pvalue"] for name, row in facts["checks"].items()} == approx(checks.table["pvalue"].to_dict())
    assert pd.read_csv("table.csv")["pvalue"].tolist() == approx(checks.table["pvalue"].tolist())
    assert pd.read_csv("residuals.csv", index_col="row")["residual"].to_dict() == approx(
        dict(enumerate(FIT.residuals(), 1))
    )
    assert Path("fit.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("flags", ["", "--interest log(dose)"])
def test_infer_names_the_failure(run, flags):
    assert "Report" not in (text := run("infer", flags))
    assert "beta_binomial" in text
    assert json.loads(run("infer", f"{flags} --json"))["model_fails"]


def test_a_report_of_several_interests(run):
    doses = "--effective-dose 0.5 dose --effective-dose 0.9 dose --name LD50 --name LD90"
    run("report", f"{doses} --units larvae --replicates 20 --output page.html")
    page = Path("page.html").read_text(encoding="utf-8")
    assert all(words in page for words in ("LD50 is", "LD90 is", "240 larvae in 8 groups", "Do not rely"))
    assert "Report (" not in page


@pytest.mark.parametrize(
    ("flags", "words"), [("--residuals assay.csv", "replace the data"), ("--along dose", "--plot")]
)
def test_refusals(run, flags, words):
    assert words in run("check", flags, status=2)
