"""The napari plugin. It holds no science: whatever a widget does, one library call does too."""

# Under this key of a layer's metadata: `mpp`, `slide`, `grid`, `record` and `role`.
METADATA = "stainsight"
