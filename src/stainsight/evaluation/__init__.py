"""Scores and parameter sweeps."""
