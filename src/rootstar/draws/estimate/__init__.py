"""The estimators of likelihood curves from draws, with their simulation error."""
