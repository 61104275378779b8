"""What every stage builds on: errors, arrays, grids, images, threads and caches."""
