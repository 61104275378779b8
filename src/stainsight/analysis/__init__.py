"""Joining the stages: settings, the fit, tiles, and the result."""
