"""What users do with an analysis: train, sweep and export."""
