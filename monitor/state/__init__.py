"""The file formats of models and baselines."""
