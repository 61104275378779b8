"""Colour deconvolution: from RGB to stain concentrations."""
