"""A prior with an integrable pole where every parameter is 0, as the reference prior for a length has.

Ordinary points would have weights of infinite variance there, so a ball around the pole gets points of its own.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from rootstar.numerics import Array, special
from rootstar.posterior.joint import JointPosterior
from rootstar.posterior.modes import Mode

_SHARPNESS = 16
_REACH = 1.7


@dataclass(frozen=True, eq=False)
class Pole:
    joint: JointPosterior
    centre: Array
    radius: float
    power: float
    """The prior goes as the distance to minus this."""

    @staticmethod
    def find(joint: JointPosterior, mode: Mode) -> Pole | None:
        parameters, size = joint.parameters, joint.size
        if parameters.transforms or joint.ranges or parameters.aliases is not None or not joint.has_prior:
            return None
        centre = np.linalg.solve(parameters.basis, -parameters.origin)
        radius = 1.5 * float(np.median(np.linalg.norm(parameters.basis @ mode.root, axis=1)))
        way = np.linalg.solve(parameters.basis, radius * np.linspace(1, 2, size) / math.sqrt(2 * size))
        near, middle, far = joint.log_prior(centre + np.array([[0.04], [0.12], [0.36]]) * way)
        power, outer = float(near - middle) / math.log(3), float(middle - far) / math.log(3)
        is_pole = size / 2 < power < size + 1 and abs(outer - power) < 0.2 * power
        return Pole(joint, centre, radius, min(power, size - 0.2)) if is_pole else None

    def log_share(self, x: Array, inside: bool) -> Array:
        """The part of the density at each point that the ball's own points count, or that the others do."""
        distances = np.linalg.norm((x - self.centre) @ self.joint.parameters.basis.T, axis=-1)
        return -np.log1p((distances / self.radius) ** (_SHARPNESS if inside else -_SHARPNESS))

    def draw(self, uniform: Array) -> tuple[Array, Array]:
        """Points and log weights, whose mean is the integral. `uniform` has a column more than x."""
        basis, size, reach = self.joint.parameters.basis, self.joint.size, _REACH * self.radius
        normal, df = special.ndtri(uniform[:, 1:]), size - self.power
        distances = reach * np.maximum(uniform[:, 0] ** (1 / df), 1e-9)
        offsets = normal * (distances / np.linalg.norm(normal, axis=1))[:, None]
        x = self.centre + np.linalg.solve(basis, offsets.T).T
        log_sphere = math.log(2) + size / 2 * math.log(math.pi) - math.lgamma(size / 2)
        log_proposal = math.log(df / reach**df) - self.power * np.log(distances) - log_sphere
        return x, self.joint(x) + self.log_share(x, True) - log_proposal - np.linalg.slogdet(basis)[1]
