version: v2
inputs:
  - directory: schemas/proto
plugins:
  - local: protoc-gen-go
    out: .
    opt: module=github.com/drover-project/drover
  - local: protoc-gen-connect-go
    out: .
    opt: [module=github.com/drover-project/drover, simple]
