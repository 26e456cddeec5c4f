# The test runner and linter for shell scripts.
ARG BASE
FROM $BASE
USER root
RUN install-packages bats shellcheck
USER runner
