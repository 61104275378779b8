"""Learning a user's tissue from outlines and strokes."""
