"""Turn a scan, and its masks if it has any, into the axial slices that a network sees."""
