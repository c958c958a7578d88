"""Run grids of jobs, and split the public data for them."""
