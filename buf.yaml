version: v2
modules:
  - path: schemas/proto
    lint:
      use: [BASIC]
  - path: schemas/imports
    lint:
      use: [MINIMAL]
breaking:
  use: [FILE]
