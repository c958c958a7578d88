"""Datalists, the cache, sampling and augmentation."""
