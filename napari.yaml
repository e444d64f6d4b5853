name: napari-octcadx
display_name: OCT CADx
visibility: public
categories: ["Annotation", "Image Processing", "Visualization"]
contributions:
  commands:
    - id: napari-octcadx.panel
      title: Open the reading panel
      python_name: napari_octcadx.widgets.panel:Panel
    - id: napari-octcadx.read
      title: Open an OCT scan or study
      python_name: napari_octcadx.reader:get_reader
    - id: napari-octcadx.sample_mi
      title: Synthetic scan of mild inflammation
      python_name: napari_octcadx.samples:inflammation
    - id: napari-octcadx.sample_ep
      title: Synthetic scan of ectropion
      python_name: napari_octcadx.samples:ectropion
    - id: napari-octcadx.sample_cy
      title: Synthetic scan of a cyst
      python_name: napari_octcadx.samples:cyst
    - id: napari-octcadx.sample_hsil
      title: Synthetic scan of HSIL
      python_name: napari_octcadx.samples:hsil
    - id: napari-octcadx.sample_cc
      title: Synthetic scan of cancer
      python_name: napari_octcadx.samples:cancer
  widgets:
    - command: napari-octcadx.panel
      display_name: Read
  readers:
    - command: napari-octcadx.read
      filename_patterns:
        ["*.octcadx", "*.tif", "*.tiff", "*.btf", "*.dcm", "*.dicom", "*.ima",
         "*.png", "*.jpg", "*.jpeg", "*.bmp", "*.npy"]
      accepts_directories: true
  sample_data:
    - command: napari-octcadx.sample_mi
      key: mi
      display_name: Mild inflammation (synthetic)
    - command: napari-octcadx.sample_ep
      key: ep
      display_name: Ectropion (synthetic)
    - command: napari-octcadx.sample_cy
      key: cy
      display_name: Cyst (synthetic)
    - command: napari-octcadx.sample_hsil
      key: hsil
      display_name: HSIL (synthetic)
    - command: napari-octcadx.sample_cc
      key: cc
      display_name: Cancer (synthetic)
