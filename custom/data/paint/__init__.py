"""Paint disease, and what mimics it, into scans whose lungs are known. The truth of what is painted is exact."""
