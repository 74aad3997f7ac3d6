"""Forecasting from the components of an empirical mode decomposition."""
