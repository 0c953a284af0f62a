"""A regression with very many rows and one linear predictor, where nearly all the time goes on X'WX."""

import functools
from typing import Self

import numpy as np

from rootstar.models.families.base import Response
from rootstar.models.regression.linear import LinearPredictors
from rootstar.models.regression.model import Regression
from rootstar.numerics import Array

MANY_ROWS = 20_000
_BLOCK_ROWS = 8_192
_REMEMBERED_CELLS = 2**18
# Single precision leaves an error of 1e-7 of the largest eigenvalue, so the least must be this share of it.
_LEAST_EIGENVALUE = 1e-2


class Tall(Regression):
    """The information is summed in single precision within blocks, which halves its cost. The log-likelihood and the
    score keep every digit, and so the estimates do."""

    predictor: LinearPredictors

    @functools.cached_property
    def _known(self) -> dict[bytes, tuple[Array, Array, Array]]:
        return {}

    def with_response(self, response: Response) -> Self:
        twin = super().with_response(response)
        vars(twin).pop("_known", None)
        return twin

    def derivatives(self, theta: Array) -> tuple[Array, Array, Array]:
        """The methods of one table begin at the same points, so the latest are remembered."""
        if (sums := self._known.get(key := theta.tobytes())) is None:
            if len(self._known) * theta.size * theta.shape[1] > _REMEMBERED_CELLS:
                self._known.clear()
            self._known[key] = sums = self._sums(theta)
        return sums[0].copy(), sums[1].copy(), sums[2].copy()

    def _sums(self, theta: Array) -> tuple[Array, Array, Array]:
        loglik, score = np.zeros(len(theta)), np.zeros(theta.shape)
        information, design = np.zeros(theta.shape + theta.shape[1:]), self.predictor.design
        scaled = np.empty((_BLOCK_ROWS, theta.shape[1]), np.float32, order="F")
        for first in range(0, self._rows, _BLOCK_ROWS):
            rows = slice(first, first + _BLOCK_ROWS)
            own, (slopes,), ((weights,),) = self.family.terms(
                self.response_in(rows), self.predictor.at(theta, rows).values
            )
            loglik += own.sum(1)
            score += slopes @ design[rows]
            single = design[rows].astype(np.float32)
            for total, roots in zip(information, np.sqrt(weights, dtype=np.float32)):
                part = np.multiply(single, roots[:, None], out=scaled[: len(roots)])
                total += part.T @ part
        values = np.linalg.eigvalsh(np.nan_to_num(information, posinf=0, neginf=0))
        if (poor := np.flatnonzero(~(values[:, 0] > _LEAST_EIGENVALUE * values[:, -1]))).size:
            information[poor] = super(Tall, self.take(poor)).derivatives(theta[poor])[2]
        return loglik, score, information
