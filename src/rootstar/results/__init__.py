"""What questions return: tables, plots and the report."""
