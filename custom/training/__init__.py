"""Data, losses and handlers for the training jobs."""
