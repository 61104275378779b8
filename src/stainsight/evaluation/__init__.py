"""Scores, measurements and pictures of a result."""
