# Cargo, with clippy and rustfmt. On a base without Rust, Debian's -web packages are its newest.
ARG BASE
FROM $BASE
USER root
RUN install-packages g++ libssl-dev pkg-config && \
    if command -v rustup; then rustup component add clippy rustfmt; \
    else install-packages cargo-web rustc-web rust-web-clippy rustfmt-web || \
        install-packages cargo rustc rust-clippy rustfmt; fi
ENV CARGO_HOME=/home/runner/.cargo
USER runner
