"""Adapters to and from sktime."""
