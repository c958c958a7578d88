"""A cohort's run: what to skip, what to report and where to write it."""
