"""The core's plumbing: checks on input, the file format and its migrations. It needs only NumPy."""
