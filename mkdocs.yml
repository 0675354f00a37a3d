site_name: layerkit
site_description: Keras's API for convolutional networks, on numpy, h5py and tqdm alone
strict: true
exclude_docs: "*.py"

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.snippets: { base_path: !relative $config_dir, check_paths: true }
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [docs/api/live_docstrings.py]
            filters: public
            members_order: source
            merge_init_into_class: true
            show_root_heading: true
            show_source: false
            show_attribute_values: false

nav:
  - Home: index.md
  - Start:
      - A first model: first-model.md
      - Coming from Keras: coming-from-keras.md
      - Examples: examples.md
  - Models:
      - Pretrained networks: pretrained.md
      - Layers: layers.md
      - Convolution and pooling: convolution.md
      - Sentences and padding: sentences.md
      - Ops and gradients: ops.md
      - Training: training.md
      - Optimizers, losses and metrics: compile.md
      - Callbacks: callbacks.md
      - Extending: extending.md
  - Data and files:
      - Your own data: data.md
      - Preprocessing: preprocessing.md
      - Data sets: datasets.md
      - Saving and old files: saving.md
      - Plots, logs and scikit-learn: tools.md
  - Going fast:
      - Speed: speed.md
      - Engines: engines.md
      - The GPU: gpu.md
      - Many machines: distribution.md
  - Reference:
      - API:
          - Models: api/models.md
          - Pretrained networks: api/applications.md
          - Layers: api/layers.md
          - Ops and tensors: api/ops.md
          - Training: api/training.md
          - Activations and weights: api/weights.md
          - Data and files: api/utilities.md
          - Engines and settings: api/backend.md
          - Trees and Keras 2's preprocessing: api/keras2.md
      - Environment variables: environment.md
      - The file format: file-format.md
      - Changelog: changelog.md
  - Developing:
      - Architecture: architecture.md
      - Contributing: contributing.md
