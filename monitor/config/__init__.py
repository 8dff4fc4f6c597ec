"""One typed schema, from which validation, error messages and the reference page all come.

Nothing here imports NumPy, so that checking a config stays quick.
"""
