"""One module for each family of image files, and what they share: scans, scale and colour."""
