"""Measurements of the noise estimate and of the checks that `predict` and `infer` share."""
