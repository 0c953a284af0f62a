"""A function of the parameters, held as a constraint that the solver can follow."""
