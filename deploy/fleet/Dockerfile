# The image of `planlimit serve`. From the top of the checkout:
#
#   docker build -f deploy/fleet/Dockerfile -t registry.example.com/planlimit-serve:v1 .
FROM --platform=$BUILDPLATFORM golang:1.26.8 AS build
ARG TARGETOS TARGETARCH
ARG VERSION=dev
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -buildvcs=false -ldflags "-s -w -X main.version=$VERSION" -o /planlimit ./cmd/planlimit

FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /planlimit /planlimit
USER 65532:65532
EXPOSE 8471
ENTRYPOINT ["/planlimit", "serve", "--listen=:8471"]
