"""Regions as labels, outlines and marks, with their classes and ground truth."""
