"""How much work a function is worth, from the rough seconds that its derivatives take at one point."""

CHEAP = 5e-5
"""Below this an evaluation costs no more than the code around it, so spare ones are as good as free."""
COSTLY = 2e-3
"""From this on, as for a quadrature or many thousands of rows, every evaluation is counted."""
