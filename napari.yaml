name: napari-stainsight
