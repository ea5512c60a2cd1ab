site_name: hitweave
site_dir: build/manual
use_directory_urls: false  # so that it can be read from the disk
theme:
  name: readthedocs
  highlightjs: false  # it would be fetched from elsewhere
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - Getting started: index.md
  - Guides:
      - Tracks from the hits alone: hits-alone.md
      - Your own detector: your-detector.md
      - Drift chambers and tubes: chambers.md
      - A test beam: test-beam.md
      - Scanning a detector: scan.md
      - How a run checks itself: checks.md
      - Your own finder: your-finder.md
      - Your own network: your-network.md
      - Vertices and decays: vertices.md
      - Particle identification: identification.md
      - Electrons: electrons.md
      - Particle flow: flow.md
      - Jets: jets.md
      - The event display: show.md
      - Many files and machines: scale.md
      - Comparing finders: compare.md
      - Training: training.md
      - Design search: search.md
  - Reference:
      - Glossary: glossary.md
      - Commands: commands.md
      - Python: api.md
      - File formats: formats.md
      - EDM4hep: edm4hep.md
      - Particle flow's files and targets: flow-data.md
      - Units and conventions: conventions.md
      - Detectors: detectors.md
      - REDVID: redvid.md
      - Metrics: metrics.md
      - Limits: limits.md
  - Models:
      - Models and their papers: models.md
      - weave: weave.md
      - BAT and CAT: bat.md
      - The staged baseline: baseline.md
      - REDVID's networks: networks.md
      - Clusters and rules: flow-chain.md
  - Figures:
      - Performance: performance.md
      - Benchmarks: benchmarks.md
  - Inside:
      - The fit: fit.md
      - Propagation and field maps: propagation.md
      - Pixel hits: pixels.md
      - Simulation: simulation.md
      - Simulation for particle flow: flow-simulation.md
      - Architecture: architecture.md
      - Extending hitweave: extending.md
