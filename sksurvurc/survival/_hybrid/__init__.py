"""The hybrid of a spline hazard and a Weibull tail."""
