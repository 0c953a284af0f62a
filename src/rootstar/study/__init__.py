"""Coverage studies: the same inference on many data sets drawn at known parameters."""
