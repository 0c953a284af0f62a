site_name: rootstar
site_description: Accurate confidence limits and p-values from small samples
use_directory_urls: false # so that the built pages also work when opened as files

theme:
  name: mkdocs
  highlightjs: false # it comes from the network, so Pygments colours the code instead
  navigation_depth: 3

markdown_extensions:
  - pymdownx.highlight: { noclasses: true }
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            filters: ["!^_", "!^(cells|fields|fields_around|setting|title|heading|subject|rows|fit_notes|interest|distribution|Names)$"]
            heading_level: 3
            members_order: source
            show_if_no_docstring: true
            show_root_full_path: false
            show_root_heading: true
            show_source: false
            show_bases: false
            docstring_section_style: list

validation:
  anchors: warn
  omitted_files: warn

nav:
  - Start: index.md
  - Worked studies:
      - LD50 and LD90: studies/dose-response.md
      - B10 life: studies/reliability.md
      - Survival: studies/survival.md
      - Mixed model: studies/mixed-model.md
      - Meta-analysis: studies/meta-analysis.md
      - Signal over background: studies/signal.md
      - MCMC draws: studies/mcmc.md
  - Guide:
      - Which method to use: methods.md
      - Tests, comparisons and predictions: questions.md
      - Formulas and data: data.md
      - Models: models.md
      - Curves and dose-response: curves.md
      - Mixed models: mixed.md
      - Your own models: own-models.md
      - Priors: priors.md
      - Coverage and power: coverage.md
      - Likelihoods from draws: draws.md
      - Latent variables: latent.md
      - Checks, plots and the report: checks.md
      - The command line: command-line.md
      - From R or statsmodels: from-r.md
  - Reference:
      - API: reference.md
      - The mathematics: formulas.md
      - Accuracy: accuracy.md
      - Speed: speed.md
      - Architecture: architecture.md
