# Zensical builds the manual from this file.
site_name: shiftproof
site_description: Train and audit models that hold up when the data shifts.
use_directory_urls: false

theme:
  font: false
  features: [navigation.sections, content.code.copy]

extra_css: [tables.css]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}
            heading_level: 3
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false

markdown_extensions:
  - def_list
  - pymdownx.highlight
  - pymdownx.snippets: {check_paths: true}
  - pymdownx.superfences
  - toc: {permalink: true}

validation:
  invalid_links: true
  invalid_link_anchors: true

nav:
  - index.md
  - tutorial.md
  - Commands:
      - guides/fit.md
      - guides/replay.md
      - guides/predict.md
      - guides/export.md
      - guides/audit.md
      - guides/compare.md
      - guides/update.md
  - Guides:
      - guides/choosing.md
      - guides/estimators.md
      - guides/pytorch.md
  - Reference:
      - reference/commands.md
      - reference/files.md
      - reference/json.md
      - reference/api.md
      - reference/glossary.md
  - Special cases:
      - topics/validation.md
      - topics/without-labels.md
      - topics/dask.md
      - topics/mlflow.md
      - topics/coming-from.md
  - For researchers:
      - research/index.md
      - research/sources.md
      - research/kernels.md
      - research/networks.md
      - research/sets.md
      - research/pairings.md
      - research/api.md
      - Mathematics:
          - mathematics/divergences.md
          - mathematics/intervals.md
          - mathematics/blend.md
          - mathematics/reports.md
          - mathematics/boosting.md
          - mathematics/kernels.md
          - mathematics/arks.md
          - mathematics/sets.md
      - Benchmarks:
          - benchmarks/index.md
          - benchmarks/real-shift.md
          - benchmarks/life.md
          - benchmarks/shipping.md
          - benchmarks/linear.md
          - benchmarks/cluster.md
          - benchmarks/models.md
          - benchmarks/paper.md
          - benchmarks/trees.md
          - benchmarks/deployments.md
          - benchmarks/audit.md
          - benchmarks/monitoring.md
          - benchmarks/kernels.md
          - benchmarks/sets.md
          - benchmarks/pytorch.md
          - benchmarks/files.md
  - For developers:
      - developers/architecture.md
      - developers/model-file.md
