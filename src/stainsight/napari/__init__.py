"""The napari plugin. It holds no science: whatever a widget does, one library call does too."""

# Under this key of a layer's metadata: `mpp`, `slide`, `scan` and `path` on an image; `role` and
# `grid` on a result; and on the RoIs `record`, `legend` and each region's class in `classes`.
METADATA = "stainsight"
