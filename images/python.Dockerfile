# Python with pip and venv, and a compiler for extension modules.
ARG BASE
FROM $BASE
USER root
RUN install-packages g++ pkg-config \
    $(command -v pip3 >/dev/null || echo python3-dev python3-pip python3-venv python-is-python3)
USER runner
