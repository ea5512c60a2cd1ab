"""weave for reduced detectors, whose tracks are lines and spirals."""
