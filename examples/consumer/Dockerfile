# From the repository's root:
#
#   docker build --platform linux/amd64 -f examples/consumer/Dockerfile -t consumer .

# The compiler runs on the builder's own architecture, whatever the image's is.
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
RUN CGO_ENABLED=0 GOOS=linux GOARCH=$TARGETARCH go build -trimpath -o /consumer ./examples/consumer

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /consumer /consumer
USER 65534:65534
# With no shell in between, SIGTERM reaches the worker.
ENTRYPOINT ["/consumer"]
