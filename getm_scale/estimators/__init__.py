"""The models in scikit-learn's manner."""
