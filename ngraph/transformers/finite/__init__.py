"""The option `check_finite`, which finds where a NaN or an infinity began."""
