"""The loss, the optimiser and the handlers of the training jobs."""
