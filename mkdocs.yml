site_name: nose
site_description: Data augmentation for PyTorch that needs no tuning
strict: true
hooks: [docs/site_hooks.py]
extra_css: [docs/site.css]
watch: [README.md, CHANGELOG.md, CONTRIBUTING.md]

theme:
  name: material
  font: false # which would come from another site
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
  features: [content.code.copy, navigation.footer, navigation.indexes, navigation.tabs, search.highlight]

plugins:
  - search:
      separator: '[\s\-.,=()`]+' # so that "restore" finds `Augment.restore`

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } } # as on GitHub

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

not_in_nav: |
  /examples/
  /LICENSE

# These paths start at the top of the repository: see docs/site_hooks.py.
nav:
  - Home: README.md
  - Guides:
      - docs/guides/own-loop.md
      - docs/guides/masks-boxes-keypoints.md
      - docs/guides/migrating.md
      - docs/guides/frameworks.md
      - docs/guides/own-schedule.md
      - docs/guides/own-ops.md
      - docs/guides/train-classifier.md
      - docs/guides/faces.md
      - docs/guides/long-runs.md
      - docs/guides/find-text.md
      - docs/guides/train-text-detector.md
      - docs/guides/score-icdar.md
  - Reference:
      - docs/reference/README.md
      - docs/reference/api.md
      - docs/reference/commands.md
      - docs/reference/recipe-keys.md
      - docs/reference/op-gallery.md
      - The library:
          - Using Augment: docs/reference/library.md
          - docs/reference/loader.md
          - docs/reference/targets.md
          - docs/reference/auto.md
          - docs/reference/stages.md
          - docs/reference/ops.md
          - docs/reference/speed.md
      - The trainer:
          - docs/reference/recipes.md
          - docs/reference/data.md
          - docs/reference/runs.md
          - docs/reference/improving.md
          - docs/reference/compare.md
          - docs/reference/devices.md
      - The tasks:
          - docs/reference/classification.md
          - docs/reference/face.md
          - docs/reference/face-ops.md
          - docs/reference/finding-text.md
          - docs/reference/textdet.md
          - docs/reference/scoring.md
          - docs/reference/tasks.md
  - Results:
      - docs/results.md
      - docs/reproducing.md
      - docs/paper.md
  - Project:
      - CHANGELOG.md
      - CONTRIBUTING.md
      - docs/architecture.md
      - LICENSE-WEIGHTS.md
      - Manifest of the weights: weights/manifest.toml
