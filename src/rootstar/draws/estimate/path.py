"""The modified profile and r* from constrained fits along a path, whatever produced them.

Both use Severini's empirical phi, the sum over independent units of U_k(estimate) l_k(theta). The interest must be the
first coordinate of theta.
"""

from dataclasses import dataclass

import numpy as np

from rootstar.numerics import Array
from rootstar.theory import roots
from rootstar.theory.skovgaard import skovgaard_phi

# Nearer the estimate, log(q / r) / r magnifies any error in q or r, so it is interpolated.
_LEAST_ROOT = 0.4


@dataclass(frozen=True)
class ProfilePath:
    """Row 0 is the unconstrained fit, and each later row a constrained one."""

    position: Array
    loglik: Array
    information: Array
    """(row, parameter, parameter)"""
    unit_logliks: Array
    """(row, unit)"""
    unit_scores: Array
    """(row, unit, parameter)"""

    def adjustments(self) -> tuple[Array, Array]:
        """For each constrained fit, the modified profile less the profile, and r* - r. NaN where they do not apply."""
        phi, jacobian = skovgaard_phi(self.unit_scores[0].T, self.unit_logliks, self.unit_scores)
        gradient = np.eye(1, phi.shape[1])
        information = self.information[:1]
        top = roots.at_estimate(information, np.linalg.inv(information), gradient, phi[:1], jacobian[:1])
        log_nuisance = roots.log_nuisance_information(self.information, gradient)
        root = roots.r(self.loglik[0], self.loglik, np.sign(self.position[0] - self.position), 1e-3)
        correction = roots.correction(root, *roots.q(top, phi, jacobian, gradient, log_nuisance))
        modification = roots.modified_profile(top, jacobian, gradient, log_nuisance)
        return modification[1:], np.where(np.abs(root) > _LEAST_ROOT, correction, np.nan)[1:]
