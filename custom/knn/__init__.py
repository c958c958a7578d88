"""The paper's classifier and its bank."""
