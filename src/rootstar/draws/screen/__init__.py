"""Which variables are parameters, and whether the draws and the stored values can be trusted."""
