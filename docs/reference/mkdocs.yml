# The API reference, which `make docs` builds from the docstrings. It imports nothing.
site_name: normtrace reference
docs_dir: pages
site_dir: ../../build/reference
use_directory_urls: false # so that it can be opened without a server
theme:
  name: readthedocs
  highlightjs: false # which would be loaded from elsewhere
nav:
  - normtrace: index.md
  - Files and plots: files.md
  - PyTorch and JAX: layers.md
  - Generalization bounds: rademacher.md
  - The HTTP client: client.md
plugins:
  - mkdocstrings:
      handlers:
        python:
          paths: [../../solver, ../../service]
          options:
            docstring_options: { warn_missing_types: false }
            docstring_section_style: list
            show_root_heading: true
            show_source: false
