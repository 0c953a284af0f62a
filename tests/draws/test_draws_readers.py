"""The files in draws_files were written by CmdStan, JAGS, and NumPyro through ArviZ, each for the model of `Line`."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from draws_support import Line
from scipy import stats

import rootstar as rs
from rootstar.draws.read import read

FILES = Path(__file__).parent / "draws_files"
STAN = [FILES / "stan_1.csv", FILES / "stan_2.csv"]
LINE = Line()


def test_cmdstan_files_lose_their_warm_up_and_count_from_one():
    assert np.bincount(read(STAN).chain).tolist() == [100, 100]
    result = rs.from_draws(STAN, "beta[2]", "flat", nuisance=["beta", "sigma"])
    assert result.nuisance == ("beta[1]", "sigma")
    assert LINE.slope_error(result.likelihood()) < 0.02
    assert result.interval().method == "rstar"


def test_a_transformed_parameter_is_not_guessed_away():
    with pytest.raises(rs.InputError, match=r"'sigma', 'variance'.*nuisance="):
        rs.from_draws(STAN, "beta.2", "flat")


def test_the_log_posterior_of_stan_is_refused():
    for request in ("lp__", read(STAN).variables["lp__"]):
        with pytest.raises(rs.InputError, match="log posterior"):
            rs.from_draws(STAN, "beta[2]", "flat", nuisance=["beta", "sigma"], log_likelihood=request)


@pytest.mark.parametrize("files", [["CODAindex.txt"], ["CODAchain1.txt", "CODAchain2.txt", "CODAindex.txt"]])
def test_coda_files_with_a_deviance(files):
    prior = {"beta[1]": stats.norm(0, 100), "beta[2]": stats.norm(0, 100), "tau": stats.gamma(1, scale=100)}
    result = rs.from_draws([FILES / name for name in files], "1 / sqrt(tau)", prior, nuisance="beta")
    assert LINE.sigma_error(result.likelihood()) < 0.02


def test_a_coda_chain_that_was_cut_short(tmp_path):
    shutil.copy(FILES / "CODAindex.txt", tmp_path)
    (tmp_path / "CODAchain1.txt").write_text("".join((FILES / "CODAchain1.txt").read_text().splitlines(True)[:-5]))
    with pytest.raises(rs.InputError, match="cut short"):
        read(tmp_path / "CODAindex.txt")


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("library", [None, "xarray", "arviz"])
def test_netcdf_and_the_objects_that_hold_it(library):
    pytest.importorskip("h5netcdf")
    draws = FILES / "numpyro.nc"
    if library:
        draws = getattr(pytest.importorskip(library), "open_datatree" if library == "xarray" else "from_netcdf")(draws)
    result = rs.from_draws(draws, "beta[slope]", {"beta": stats.norm(0, 100), "sigma": stats.halfnorm(0, 10)})
    assert result.nuisance == ("beta[intercept]", "sigma")
    assert LINE.slope_error(result.likelihood()) < 0.02


def test_every_container_gives_the_same_sample(tmp_path):
    draws = LINE.draws(shape=(2, 30))
    columns = {"beta[1]": draws["beta"][..., 1], "beta[0]": draws["beta"][..., 0], "sigma": draws["sigma"]}
    table = {"chain": np.repeat([9, 10], 30), "draw": np.tile(np.arange(30), 2)}
    frame = pd.DataFrame(table | {name: values.ravel() for name, values in columns.items()})
    frame.to_csv(tmp_path / "draws.csv", encoding="utf-8-sig")
    np.savez(tmp_path / "draws.npz", **draws)
    runs = [{name: values[chain] for name, values in draws.items()} for chain in range(2)]
    frames = [frame, frame.set_index(["chain", "draw"]), pl.DataFrame(frame.to_dict("list"))]
    for source in (draws, runs, *frames, tmp_path / "draws.csv", str(tmp_path / "draws.npz")):
        sample = read(source)
        assert sample.chain.tolist() == [0] * 30 + [1] * 30
        assert sample.variables.keys() == {"beta", "sigma"}
        assert sample.variables["beta"] == pytest.approx(draws["beta"].reshape(60, 2))
        assert sample.column("beta[1]") == pytest.approx(draws["beta"][..., 1].ravel())


@pytest.mark.parametrize(
    ("draws", "words"),
    [
        ({"a": np.zeros((1000, 4))}, "chain axis first"),
        ({"a": np.zeros((2, 50)), "b": np.zeros((2, 60))}, "same chains and draws"),
        ({"a": ["x", "y"]}, "not an array of numbers"),
        (np.zeros((4, 100)), "Cannot read draws"),
        ("no such file.csv", "no file"),
        (FILES / "CODAchain1.txt", "through its index"),
        (__file__, "format"),
    ],
)
def test_unusable_input_names_the_cause(draws, words):
    with pytest.raises(rs.InputError, match=words):
        read(draws)


@pytest.mark.parametrize(("saved", "kept"), [(1, [3, 4]), (0, [0, 1, 2, 3, 4])])
def test_rstan_files_lose_their_warm_up(tmp_path, saved, kept):
    heading = f"# stan_version_major=2\n# iter=9\n# warmup=5\n# save_warmup={saved}\n# thin=2\nlp__,mu\n"
    (tmp_path / "a.csv").write_text(heading + "".join(f"-1,{row}\n" for row in range(5)))
    assert read(tmp_path / "a.csv").column("mu").tolist() == kept
