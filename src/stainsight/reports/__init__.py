"""Scores of whole folders against their truth, as tables and pages."""
