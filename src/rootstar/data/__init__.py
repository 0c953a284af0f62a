"""Files and columns. Neither pandas nor a spreadsheet reader is imported until a job needs it."""
