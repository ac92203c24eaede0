"""The scikit-learn estimators: they validate, delegate and store."""
