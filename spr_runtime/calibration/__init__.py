"""Fitting a model to measured joints, storing the fit, and applying it to predictions."""
