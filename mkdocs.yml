site_name: roboreel
site_description: Training batches from robot recordings, read in place
strict: true
use_directory_urls: false
exclude_docs: tooling/
hooks: [docs/tooling/hooks.py]
extra_css: [site.css]
watch: [src, README.md]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # The site loads nothing from elsewhere.
  features: [navigation.tabs, navigation.sections, navigation.footer, content.code.copy, search.highlight]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default, primary: blue grey}
    - {media: "(prefers-color-scheme: dark)", scheme: slate, primary: blue grey}

markdown_extensions:
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [docs/tooling/signatures.py]
            docstring_style: google
            docstring_section_style: list
            docstring_options: {warn_missing_types: false, warn_unknown_params: false} # pydantic hides signatures.
            filters: ["!^_", "!^model_"]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_heading: true
            show_root_full_path: false
            show_source: false

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Guides:
      - guides/faster-lerobot.md
      - guides/ros-bag.md
      - guides/clean.md
      - guides/co-train.md
      - guides/large-data.md
      - guides/libero-open-x.md
      - guides/openpi-gr00t.md
      - guides/deploy.md
      - guides/extend.md
  - Reference:
      - Look-up:
          - reference/glossary.md
          - reference/commands.md
          - reference/config-keys.md
          - reference/limits.md
      - Reading:
          - reference/loading.md
          - reference/shuffling.md
          - reference/cache.md
          - reference/views.md
          - reference/augmentation.md
          - reference/statistics.md
          - reference/scaling.md
      - Formats:
          - reference/formats.md
          - reference/lerobot.md
          - reference/mcap.md
          - reference/alignment.md
          - reference/long-recordings.md
          - reference/bags.md
          - reference/arrays.md
          - reference/rlds.md
          - reference/format-api.md
      - Checking and writing:
          - reference/checking.md
          - reference/writing.md
      - Training:
          - reference/training.md
          - reference/configs.md
          - reference/trainers.md
          - reference/drop-ins.md
  - API:
      - Overview: reference/api.md
      # hooks.py adds a page for each public module.
  - Project:
      - performance.md
      - architecture.md
      # hooks.py adds the changelog, the other files of the root, and examples/.
