"""Published example data. Each function returns a new pandas frame, and credits its source."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from rootstar.errors import check_choice

if TYPE_CHECKING:
    import pandas as pd

NAMES = ("bacteria", "bcg", "breslow", "calcium", "cbpp", "dyestuff", "leukaemia", "lh", "urine")


def path(name: str) -> Path:
    """The CSV file behind one of the data sets."""
    check_choice("data set", name, NAMES)
    return Path(__file__).with_name(f"{name}.csv")


def _load(name: str) -> pd.DataFrame:
    import pandas as pd

    return pd.read_csv(path(name))


def urine() -> pd.DataFrame:
    """Calcium oxalate crystals in 79 urine specimens, two of which have a missing value.

    Columns: `r` (1 if crystals are present), `gravity` (specific gravity), `ph`, `osmo` (osmolarity, mOsm),
    `cond` (conductivity, mMho), `urea` and `calc` (urea and calcium, mmol per litre).

    Data of J. S. Elliot, in Andrews and Herzberg (1985), Data, Springer. From the R package boot.
    """
    return _load("urine")


def bacteria() -> pd.DataFrame:
    """220 tests for H. influenzae in 50 children with otitis media.

    Columns: `y` (bacteria found, y or n), `ap` (active drug or placebo, a or p), `hilo` (compliance, hi or lo),
    `week` (of the test), `ID` (the child), `trt` (placebo, drug or drug+, made from `ap` and `hilo`).

    Leach (2000), Menzies School of Health Research 1999-2000 Annual Report, 18-21. From the R package MASS.
    """
    return _load("bacteria")


def calcium() -> pd.DataFrame:
    """Uptake of radioactive calcium by 27 samples of cells.

    Columns: `time` (minutes in the solution), `cal` (uptake, nmol per mg).

    Data of H. Grimes, in Rawlings (1988), Applied Regression Analysis, Wadsworth. From the R package boot.
    """
    return _load("calcium")


def breslow() -> pd.DataFrame:
    """Coronary deaths among British doctors, in 10 groups by age and smoking.

    Columns: `age` (middle of a ten-year band), `smoke` (1 for smokers), `n` (person-years), `y` (deaths),
    `ns` (person-years as smokers).

    Doll and Hill (1966), National Cancer Institute Monograph 19, 205-268; Breslow (1985), in A Celebration of
    Statistics. From the R package boot.
    """
    return _load("breslow")


def leukaemia() -> pd.DataFrame:
    """Survival of 33 patients with acute myelogenous leukaemia, none censored.

    Columns: `wbc` (white blood count), `ag` (a test result, present or absent), `time` (weeks survived).

    Feigl and Zelen (1965), Biometrics 21, 826-838. From the R package MASS.
    """
    return _load("leukaemia")


def cbpp() -> pd.DataFrame:
    """Contagious bovine pleuropneumonia in 15 herds of zebu, over 56 herd-periods.

    Columns: `herd`, `incidence` (new cases), `size` (of the herd at the start of the period), `period` (1 to 4).

    Lesnoff et al. (2004), Preventive Veterinary Medicine 64, 27-40. From the R package lme4.
    """
    return _load("cbpp")


def dyestuff() -> pd.DataFrame:
    """Yield of dye in five preparations from each of six batches of an intermediate product.

    Columns: `Batch` (A to F), `Yield` (grams of standard colour).

    Davies and Goldsmith (1972), Statistical Methods in Research and Production, 4th edition, section 6.4.
    From the R package lme4.
    """
    return _load("dyestuff")


def lh() -> pd.DataFrame:
    """Luteinizing hormone in 48 blood samples taken from one woman, ten minutes apart.

    Columns: `t` (the sample's number), `lh` (the hormone's level).

    Diggle (1990), Time Series: A Biostatistical Introduction, Table A.1, series 3. From R's datasets package.
    """
    return _load("lh")


def bcg() -> pd.DataFrame:
    """13 trials of the BCG vaccine against tuberculosis.

    Columns: `trial`, `year` (of publication), `tpos` and `tneg` (vaccinated, with and without tuberculosis), `cpos`
    and `cneg` (controls, likewise), `ablat` (absolute latitude, degrees), `alloc` (how treatment was allocated).

    Colditz et al. (1994), JAMA 271, 698-702. From the R package metadat.
    """
    return _load("bcg")
