site_name: viewcast
use_directory_urls: false # The built site then also opens from a disk.
exclude_docs: hooks/

theme:
  name: material
  font: false # Loads nothing from other sites.
  features: [content.code.copy, navigation.footer, navigation.sections]

nav:
  - Start:
      - index.md
      - tutorial.md
      - concepts.md
  - Save bits:
      - logs.md
      - audiences.md
      - encoding.md
      - player.md
      - steering.md
      - catalogue.md
      - streaming.md
  - Forecast:
      - forecasting.md
      - service.md
      - evaluation.md
      - training.md
  - Research:
      - datasets.md
      - media.md
      - own-model.md
      - experiments.md
      - papers.md
  - Reference:
      - reference/commands.md
      - reference/api.md
      - graph.md
      - architecture.md

hooks:
  - docs/hooks/reference.py
  - docs/hooks/repository_links.py

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [docs/hooks/docstrings.py]
            heading_level: 3
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            filters: ["!^_", "!^model_config$"]
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            docstring_options:
              warn_missing_types: false # Attributes that are set in __init__ have none.

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

not_in_nav: repository/
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
