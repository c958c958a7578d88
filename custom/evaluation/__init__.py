"""Score masks and grades against the truth."""
