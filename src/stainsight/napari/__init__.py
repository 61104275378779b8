"""The napari plugin. It holds no science: whatever a widget does, one library call does too."""
