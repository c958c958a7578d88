"""Measure a mask, and grade it by the rule or by kNN."""
