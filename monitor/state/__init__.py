"""What is stored on disk: versioned, checksummed, written atomically, and never pickled."""
