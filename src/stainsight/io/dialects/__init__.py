"""One module for each annotation program, and what they share."""
