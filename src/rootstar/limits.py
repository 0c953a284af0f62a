"""Sizes past which a request is refused at once, before anything is allocated."""

from rootstar.errors import InputError

MAX_PARAMETERS = 2_000
MAX_DESIGN_CELLS = 500_000_000
MAX_EXPRESSION_DEPTH = 100
MAX_EXPRESSION_LENGTH = 50_000
MAX_FORMULA_PRODUCTS = 50_000
MAX_CROSSED_FACTORS = 8
MAX_UNWRITTEN_CELLS = 10_000_000


def check_length(text: str) -> None:
    if len(text) > MAX_EXPRESSION_LENGTH:
        raise InputError(f"The expression has {len(text):,} characters, and the limit is {MAX_EXPRESSION_LENGTH:,}.")


def check_sparsity(cells: int, characters: int) -> None:
    """Short lines under a wide header would take far more memory than the file does."""
    if cells > max(MAX_UNWRITTEN_CELLS, 2 * characters):
        raise InputError(
            f"The table has {cells:,} cells, most of them on lines that are empty or end early, and the limit for such "
            f"a table is {MAX_UNWRITTEN_CELLS:,}. Delete those lines."
        )


def check_size(rows: int, parameters: int) -> None:
    if parameters > MAX_PARAMETERS:
        raise InputError(
            f"The model has {parameters:,} parameters, and the limit is {MAX_PARAMETERS:,}. "
            "Drop terms, or give a factor with many levels a random effect: (1 | column)."
        )
    if rows * parameters > MAX_DESIGN_CELLS:
        raise InputError(
            f"The design has {rows:,} rows and {parameters:,} columns, and the limit is {MAX_DESIGN_CELLS:,} cells. "
            "Pool identical rows, or drop terms."
        )
