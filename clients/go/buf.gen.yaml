version: v2
managed:
  enabled: true
  override:
    - path: charmline/v1
      file_option: go_package
      value: charmline.invalid/charmline/charmlinev1
plugins:
  - local: protoc-gen-go
    out: .
    opt: module=charmline.invalid/charmline
  - local: protoc-gen-go-grpc
    out: .
    opt: module=charmline.invalid/charmline
