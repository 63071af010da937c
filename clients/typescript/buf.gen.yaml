# Run from the repository's root.
version: v2
clean: true
inputs:
  - directory: proto
    paths: [proto/kanca/v1]
plugins:
  - local: clients/typescript/node_modules/.bin/protoc-gen-ts_proto
    out: clients/typescript/src/gen
    strategy: all
    opt:
      - env=node
      - esModuleInterop=true
      - exportCommonSymbols=false
      - forceLong=bigint
      - importSuffix=.js
      - outputJsonMethods=false
      - outputServices=grpc-js
      - removeEnumPrefix=true
      - unrecognizedEnum=false
