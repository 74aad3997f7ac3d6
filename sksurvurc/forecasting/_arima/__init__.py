"""ARIMA on windows."""
