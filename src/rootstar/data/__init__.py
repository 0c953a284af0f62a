"""From formulas, frames and files to arrays. Neither pandas nor formulaic is imported until a job needs it."""
