"""The Weibull model."""
