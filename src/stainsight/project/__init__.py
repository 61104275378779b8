"""A user's work on one image, and a folder of such cases that share one legend."""
