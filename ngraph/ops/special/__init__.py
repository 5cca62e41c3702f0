"""Special functions, as elementwise formulas without branches or loops."""
