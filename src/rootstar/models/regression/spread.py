"""Whether every group that `dispersion=` gives a spread of its own has something to estimate it from."""

import numpy as np

from rootstar.errors import FitError
from rootstar.formula.design import Design
from rootstar.models.families.base import Family, Response
from rootstar.models.regression.counted import observed_in
from rootstar.models.regression.orthogonal import kinds_of_rows, orthogonalise


def check_spreads(design: Design, family: Family, response: Response) -> None:
    """A density grows without bound if the mean can pass through every row of such a group."""
    matrix = design.predictors["dispersion"].matrix
    matrix = matrix @ orthogonalise(matrix)[0]
    kinds = kinds_of_rows(matrix)[1]
    target = family.rough_location(response)[0] - (0 if design.offset is None else design.offset)
    # A group is free of the others if its leverages add up to 1.
    for kind in np.flatnonzero(np.bincount(kinds, np.vecdot(matrix, matrix)) > design.nobs * (1 - 1e-9)):
        rows = np.flatnonzero(kinds == kind)
        own = design.matrix[rows] @ orthogonalise(design.matrix[rows])[0]
        residuals = target[rows] - own @ np.linalg.lstsq(own, target[rows])[0]
        if np.abs(residuals).max() <= 1e-13 * np.abs(target[rows]).max():
            raise FitError(
                f"dispersion= gives {observed_in(design).place(rows)} a {next(iter(family.parameters))} that no other "
                "row shares, and the model can fit the responses there exactly, so nothing is left to estimate it "
                "from. Merge that group with another, or drop it."
            )
