site_name: ascjax
site_description: Approximation Set Coding on JAX
site_dir: build/site
use_directory_urls: false # so that the site opens from a folder, with no server
theme:
  name: readthedocs

nav:
  - The idea: index.md
  - Use:
      - Choosing k and the cost: choosing-k.md
      - One data set: one-data-set.md
      - Graphs: graphs.md
      - Results: results.md
      - Command line: command-line.md
  - Build on it:
      - Your own cost: custom-costs.md
      - Gradients and learning: gradients.md
      - Beyond clustering: beyond-clustering.md
      - The two papers: papers.md
  - Reference:
      - API: api.md
      - Performance: performance.md
      - Limits: limits.md
      - Architecture: architecture.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            allow_inspection: false # read the source, so that the build imports nothing
            docstring_options:
              warn_missing_types: false
              warn_unknown_params: false # related parameters share one entry
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
