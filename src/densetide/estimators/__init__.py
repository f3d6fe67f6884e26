"""The engines behind scikit-learn's conventions."""
