# Compilers and the usual build systems for C and C++.
ARG BASE
FROM $BASE
USER root
RUN install-packages autoconf automake build-essential cmake libtool meson ninja-build pkg-config
USER runner
