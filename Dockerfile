# Builds any program of this repository:
#
#   docker build --build-arg PROGRAM=services/wordcount --tag wordcount .
#   docker build --build-arg PROGRAM=cmd/millrace --tag millrace .

FROM --platform=$BUILDPLATFORM golang:1.27 AS build
ARG PROGRAM=services/orderjoin
ARG TARGETARCH
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    GOARCH=$TARGETARCH scripts/image-files.sh "$PROGRAM" /out

FROM scratch
COPY --from=build /out/fixed/ /
COPY --from=build --chown=65532:65532 /out/writable/ /
USER 65532:65532
ENV MILLRACE_STATE_DIR=/state MILLRACE_HTTP=:7480
VOLUME /state
EXPOSE 7480
# Only services answer this; turn it off for other programs.
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["/app", "health"]
ENTRYPOINT ["/app"]
CMD ["run"]
