"""Options, each of which is both a flag of the command line and an argument of the Python API."""
