# Each Go package is written where its go_package option says: the public API
# to gen/, the stored records to internal/gen/.
version: v2
plugins:
  - local: [go, tool, google.golang.org/protobuf/cmd/protoc-gen-go]
    out: .
    opt: module=github.com/kanca-dev/kanca
  - local: [go, tool, -modfile=tools/go.mod, protoc-gen-go-grpc]
    out: .
    opt: module=github.com/kanca-dev/kanca
