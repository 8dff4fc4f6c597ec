# It needs root and builds an image, so it runs only when it is named, as .ci/run does.
collect_ignore = ["test_installed.py"]
