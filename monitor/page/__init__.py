"""The views of the live page and of a report: data made here, and drawn by the scripts in `static`."""
