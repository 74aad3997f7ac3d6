"""An adapter from lifelines' fitters to survival estimators."""
