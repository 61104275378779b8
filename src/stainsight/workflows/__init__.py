"""What users do with an analysis: train, sweep, export and keep their work."""
