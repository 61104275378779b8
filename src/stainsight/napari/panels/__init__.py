"""The steps of the dock, as magicgui containers."""
