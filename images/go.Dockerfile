# Go, which fetches a newer toolchain during set-up if a module asks for one.
ARG BASE
FROM $BASE
USER root
RUN install-packages gcc libc6-dev $(command -v go >/dev/null || echo golang-go)
ENV GOPATH=/home/runner/go GOTOOLCHAIN=auto
USER runner
