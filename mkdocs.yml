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
  - Guides:
      - guides/choosing.md
      - guides/sets.md
      - guides/command-line.md
      - guides/automatic.md
      - guides/replay.md
      - guides/updating.md
      - guides/shipping.md
      - guides/scikit-learn.md
      - guides/models.md
      - guides/trees.md
      - guides/own-models.md
      - guides/auditing.md
      - guides/monitoring.md
      - guides/comparing.md
      - guides/kernels.md
      - guides/pytorch.md
      - guides/dask.md
      - guides/coming-from.md
  - Reference:
      - reference/api.md
      - reference/commands.md
      - reference/pairings.md
      - reference/files.md
      - reference/glossary.md
      - reference/sources.md
  - Mathematics:
      - mathematics/divergences.md
      - mathematics/intervals.md
      - mathematics/blend.md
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
      - benchmarks/findings.md
      - benchmarks/kernels.md
      - benchmarks/sets.md
      - benchmarks/pytorch.md
      - benchmarks/files.md
  - For developers: reference/architecture.md
