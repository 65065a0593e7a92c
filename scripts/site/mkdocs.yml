site_name: gwasbf
docs_dir: ../../docs
site_dir: ../../build/site
use_directory_urls: false # so that the built pages also open from a disk
hooks: [hooks.py]

theme:
  name: material
  custom_dir: theme
  font: false # the site loads nothing from another host
  features: [content.code.copy, navigation.footer, navigation.sections, navigation.tabs, search.highlight]
extra_css: [manual.css]
extra_javascript: [manual.js]
extra:
  generator: false

plugins:
  - search:
      separator: '[\s\-,:;()/]+'

markdown_extensions:
  - tables
  - pymdownx.highlight:
      pygments_lang_class: true
  - pymdownx.superfences
  - toc:
      permalink: true
      # The anchors that a repository's own viewer makes
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } }

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: index.md
  - Guides:
      - guides/getting-started.md
      - guides/disease-study.md
      - guides/breeding-trial.md
      - guides/mice.md
      - guides/summary-statistics.md
      - guides/cluster.md
      - Bayes factors and priors: guides/bayes-factors.md
  - Reference:
      - Commands and options: reference/commands.md
      - reference/python.md
      - reference/equivalents.md
      - Input:
          - reference/genotypes.md
          - reference/tables.md
          - reference/chromosomes.md
          - reference/variants.md
          - reference/limits.md
      - Analyses:
          - A whole study: reference/run.md
          - Association scans: reference/assoc.md
          - GRM and PCA: reference/kinship.md
          - reference/heritability.md
          - Set tests: reference/settest.md
          - reference/loci.md
          - Summary statistics: reference/summary-statistics.md
          - Field trials: reference/trials.md
          - Genomic prediction: reference/prediction.md
          - Simulation: reference/simulate.md
      - Output:
          - reference/results.md
          - reference/notes.md
          - Figures: reference/plots.md
          - The report: reference/report.md
          - reference/stored-formats.md
      - Scale:
          - Large cohorts: reference/large-cohorts.md
          - clusters.md
  - Methods:
      - methods/linear-model.md
      - methods/mixed-model.md
      - methods/case-control.md
      - Valid p-values: methods/valid-tails.md
      - methods/heritability.md
      - methods/set-tests.md
      - methods/fine-mapping.md
      - methods/summary-statistics.md
      - methods/trials.md
      - methods/prediction.md
      - Overfitting: methods/overfitting.md
      - Solvers: methods/solvers.md
      - methods/papers.md
  - Evidence:
      - validation.md
      - performance.md
      - differences.md
  - Development: architecture.md
