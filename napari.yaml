name: napari-stainsight
display_name: Stainsight
categories: [Annotation, Image Processing, IO, Segmentation]
contributions:
  commands:
    - id: napari-stainsight.dock
      python_name: stainsight.napari.workbench:Workbench
      title: Workbench
    - id: napari-stainsight.separate
      python_name: stainsight.napari.functions:separate_stains
      title: Separate stains
    - id: napari-stainsight.maps
      python_name: stainsight.napari.functions:saliency_and_disorder
      title: Saliency and disorder
    - id: napari-stainsight.find
      python_name: stainsight.napari.functions:find_rois
      title: Find RoIs
    - id: napari-stainsight.compare
      python_name: stainsight.napari.functions:compare_with_truth
      title: Compare with ground truth
    - id: napari-stainsight.sweep
      python_name: stainsight.napari.functions:sweep_parameters
      title: Sweep parameters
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
    - {command: napari-stainsight.dock, display_name: Workbench, tabify: true}
    - {command: napari-stainsight.separate, display_name: Separate stains}
    - {command: napari-stainsight.maps, display_name: Saliency and disorder}
    - {command: napari-stainsight.find, display_name: Find RoIs}
    - {command: napari-stainsight.compare, display_name: Compare with ground truth}
    - {command: napari-stainsight.sweep, display_name: Sweep parameters, tabify: true}
  menus:
    napari/layers/filter:
      - command: napari-stainsight.separate
      - command: napari-stainsight.maps
    napari/layers/segment:
      - command: napari-stainsight.find
      - command: napari-stainsight.sweep
    napari/layers/measure:
      - command: napari-stainsight.compare
  readers:
    - command: napari-stainsight.read
      # Only what is made for histology. A format of many uses, such as TIFF, or a folder, would
      # make napari ask which reader to use for other people's files. The workbench opens those.
      filename_patterns:
        ["*.svs", "*.ndpi", "*.scn", "*.mrxs", "*.bif", "*.vms", "*.vmu", "*.svslide",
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
