# Build from the root of the checkout: docker build -f deploy/Dockerfile -t vmferry:0.1.0 .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
RUN CGO_ENABLED=0 GOOS=linux GOARCH=$TARGETARCH go build -trimpath -ldflags "-s -w" -o /out/vmferry ./cmd/vmferry

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/vmferry /usr/local/bin/vmferry
ENV PATH=/usr/local/bin HOME=/nonexistent
USER 65532:65532
ENTRYPOINT ["vmferry"]
CMD ["worker"]
