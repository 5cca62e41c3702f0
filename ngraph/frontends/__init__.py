"""Libraries that build op graphs."""
