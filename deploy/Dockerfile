# Drover's one image. From the root of the checkout:
#
#   docker build --file deploy/Dockerfile --build-arg VERSION=v1.2.3 --tag drover .
FROM golang:1.26 AS build

WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download

COPY . .
ARG VERSION=dev
RUN mkdir -p /out/usr/local/bin /out/etc/ssl/certs /out/tmp \
	&& chmod 1777 /out/tmp \
	&& cp /etc/ssl/certs/ca-certificates.crt /out/etc/ssl/certs/ \
	&& CGO_ENABLED=0 go build -trimpath -ldflags="-s -w -X main.version=$VERSION" -o /out/usr/local/bin/drover ./cmd/drover

# The time zones are in the binary.
FROM scratch
COPY --from=build /out/ /
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/drover"]
