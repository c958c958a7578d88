"""Arrays and an affine to a typed `Report`, with neither torch nor MONAI."""
