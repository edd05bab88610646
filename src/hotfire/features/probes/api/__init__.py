"""Whether a version still has the API features of its baseline."""
