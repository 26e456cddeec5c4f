# What every project needs: bash, git, make and a user who is not root.
# BASE is any Debian or Ubuntu image. Each other recipe goes on top of this one.
ARG BASE=debian:stable-slim
FROM $BASE
USER root
COPY install-packages /usr/local/sbin/
RUN install-packages bash ca-certificates curl git less make procps
# Some bases have a user with this id already.
RUN id runner 2>/dev/null || useradd --non-unique --uid 1000 --create-home --shell /bin/bash runner
USER runner
