import numpy as np
from pytest import approx

import rootstar as rs
from rootstar.interest.joint import Joint
from rootstar.numerics import quietly
from rootstar.numerics.linalg import bordered
from rootstar.optimum.level_set import LevelSet
from rootstar.optimum.result import Status
from rootstar.optimum.solver import maximise

RNG = np.random.default_rng(0)
DATA = dict(zip("abc", RNG.normal(size=(3, 24)))) | {"y": RNG.poisson(3, 24), "g": np.arange(24) % 6}


def held(fit, values):
    interests = [fit.infer(name).interest for name in values]
    positions = np.array([[interest.position_of(value) for interest, value in zip(interests, values.values())]])
    with quietly():
        level = LevelSet(Joint(tuple(interests)), positions, fit.estimate.covariance)
        found = maximise(fit.model, fit.estimate.best.theta, level)
    return found, found.loglik[0] + fit.model.loglik_constant()


def test_several_linear_constraints_give_the_smaller_model():
    fit = rs.fit("y ~ a + b + c", DATA, family="poisson")
    found, loglik = held(fit, {"a": 0, "b - c": 0})
    assert loglik == approx(rs.fit("y ~ I(b + c)", DATA, family="poisson").loglik)
    assert found.multipliers[0] @ found.gradients[0] == approx(fit.model.derivatives(found.theta)[1][0], abs=1e-8)


def test_curved_constraints_and_a_variance_on_its_bound():
    fit = rs.fit("y ~ a + b + c", DATA, family="poisson")
    _, loglik = held(fit, {"a + b**3": 0.125, "b": 0.5})
    assert loglik == approx(rs.fit("y ~ c + offset(0.5 * b)", DATA, family="poisson").loglik)
    mixed = rs.fit("y ~ a + (1 | g)", DATA | {"y": DATA["y"] + DATA["g"]})
    assert held(mixed, {"a": 0, "sd_g": 0})[1] == approx(rs.fit("I(y + g) ~ 1", DATA).loglik)


def test_the_solver_stops_where_it_is_told_to():
    model = rs.fit("y ~ a + b + c", DATA, family="poisson").model
    start = model.start() + 2
    with quietly():
        short, loose, whole = (
            maximise(model, start, **options) for options in ({"iterations": 1}, {"tolerance": 0.01}, {})
        )
    assert short.status[0] == Status.UNFINISHED and model.loglik(start) < model.loglik(short.theta) < whole.loglik
    assert loose.status[0] == Status.CONVERGED and loose.loglik == approx(whole.loglik, abs=1e-4)


def test_a_determinant_with_several_borders():
    matrix, (columns, rows) = RNG.normal(size=(1, 5, 5)), RNG.normal(size=(2, 1, 3, 5))
    sign, size = bordered(matrix, columns, rows)
    assert sign * np.exp(size) == approx(
        np.linalg.det(matrix) * np.linalg.det(rows @ np.linalg.solve(matrix, columns.mT))
    )
