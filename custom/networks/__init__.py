"""Build, store and run the stock networks."""
