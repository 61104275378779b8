name: napari-stainsight
display_name: Stainsight
categories: [Annotation, Image Processing, IO, Segmentation]
contributions:
  commands:
    - id: napari-stainsight.dock
      python_name: stainsight.napari.widgets:Dock
      title: Workbench
    - id: napari-stainsight.project
      python_name: stainsight.napari.widgets:ReviewFolder
      title: Run and review a folder
    - id: napari-stainsight.separate
      python_name: stainsight.napari.widgets:SeparateStains
      title: Separate stains
    - id: napari-stainsight.find
      python_name: stainsight.napari.widgets:FindRois
      title: Find RoIs
    - id: napari-stainsight.compare
      python_name: stainsight.napari.widgets:CompareWithTruth
      title: Compare with ground truth
    - id: napari-stainsight.sweep
      python_name: stainsight.napari.widgets:SweepParameters
      title: Sweep parameters
    - id: napari-stainsight.train
      python_name: stainsight.napari.widgets:TrainModel
      title: Train a model
    - id: napari-stainsight.read
      python_name: stainsight.napari.reader:get_reader
      title: Open a slide or annotations
    - id: napari-stainsight.write_labels
      python_name: stainsight.napari.writer:write_labels
      title: Save labels as outlines
    - id: napari-stainsight.write_shapes
      python_name: stainsight.napari.writer:write_shapes
      title: Save shapes as outlines
    - id: napari-stainsight.skin
      python_name: stainsight.napari.sample_layers:skin
      title: Open the skin sample
    - id: napari-stainsight.carcinoma
      python_name: stainsight.napari.sample_layers:carcinoma
      title: Open the synthetic carcinoma sample
  widgets:
    - {command: napari-stainsight.dock, display_name: Workbench}
    - {command: napari-stainsight.project, display_name: Run and review a folder}
    - {command: napari-stainsight.separate, display_name: Separate stains}
    - {command: napari-stainsight.find, display_name: Find RoIs}
    - {command: napari-stainsight.compare, display_name: Compare with ground truth}
    - {command: napari-stainsight.sweep, display_name: Sweep parameters}
    - {command: napari-stainsight.train, display_name: Train a model}
  menus:
    napari/layers/filter:
      - command: napari-stainsight.separate
    napari/layers/segment:
      - command: napari-stainsight.find
      - command: napari-stainsight.sweep
    napari/layers/measure:
      - command: napari-stainsight.compare
    napari/layers/classify:
      - command: napari-stainsight.train
  readers:
    - command: napari-stainsight.read
      accepts_directories: true
      # All of stainsight.io.formats, but for the everyday pictures that napari opens itself.
      filename_patterns:
        ["*.bmp", "*.webp", "*.jp2", "*.j2k", "*.ppm", "*.pgm", "*.jpe", "*.jfif",
         "*.tif", "*.tiff", "*.btf", "*.tf2", "*.tf8", "*.ptif", "*.ptiff", "*.qptiff",
         "*.svs", "*.avs", "*.ndpi", "*.scn", "*.mrxs", "*.bif", "*.vms", "*.vmu", "*.svslide",
         "*.czi", "*.dcm", "*.zarr",
         "*.geojson", "*.json", "*.geojson.gz", "*.json.gz", "*.xml", "*.annotations", "*.roi",
         "*.zip"]
  writers:
    - command: napari-stainsight.write_labels
      layer_types: [labels]
      filename_extensions: [.geojson, .xml, .zip]
      display_name: Outlines for QuPath, ASAP or ImageJ
    - command: napari-stainsight.write_shapes
      layer_types: [shapes]
      filename_extensions: [.geojson, .xml, .zip]
      display_name: Outlines for QuPath, ASAP or ImageJ
  sample_data:
    - {key: skin, command: napari-stainsight.skin, display_name: Skin}
    - {key: carcinoma, command: napari-stainsight.carcinoma, display_name: Synthetic carcinoma}
