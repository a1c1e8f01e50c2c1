# `docker compose up` builds the module and serves envoy.yaml on http://localhost:10000.
name: planlimit

services:
  module:
    image: golang:1.26.8
    working_dir: /src
    command: [go, run, ./internal/wasmbuild/cmd, -o, /build/planlimit.wasm]
    environment:
      GOFLAGS: -buildvcs=false
      GOCACHE: /go/build-cache
    volumes:
      - .:/src:ro
      - go-cache:/go
      - module:/build

  envoy:
    image: envoyproxy/envoy:v1.40.2
    depends_on:
      module:
        condition: service_completed_successfully
    # envoy.yaml names the module as build/planlimit.wasm.
    working_dir: /planlimit
    command: [envoy, --config-path, envoy.yaml, --log-level, warn]
    ports:
      - 127.0.0.1:10000:10000
    volumes:
      - ./envoy.yaml:/planlimit/envoy.yaml:ro
      - module:/planlimit/build:ro

volumes:
  go-cache:
  module:
