"""What users call: fitting, and the questions that a fit answers."""
