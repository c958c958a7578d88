"""Views, heads and losses for self-supervised pre-training."""
