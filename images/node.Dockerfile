# Node and npm, and what node-gyp needs for native modules.
ARG BASE
FROM $BASE
USER root
RUN install-packages g++ python3 $(command -v npm >/dev/null || echo nodejs npm)
USER runner
