# The context is a folder that holds a static Linux binary:
#   make build && docker build -f Dockerfile -t archcheck bin
# With --build-arg BY_PLATFORM=1 it holds one for each platform, as linux/arm64/archcheck.
# Alpine brings CA certificates, and the shell that GitLab CI needs. Nothing is
# run during the build, so other platforms need no emulation.
FROM docker.io/library/alpine:3.22
LABEL org.opencontainers.image.title=archcheck org.opencontainers.image.licenses=Apache-2.0
ARG BY_PLATFORM
ARG TARGETPLATFORM
COPY ${BY_PLATFORM:+$TARGETPLATFORM/}archcheck /usr/local/bin/archcheck
USER 65532:65532
ENV HOME=/tmp
WORKDIR /work
ENTRYPOINT ["/usr/local/bin/archcheck"]
CMD ["--help"]
