# A JDK and Gradle. The distribution's Gradle is too old for most builds, so prefer the default base.
ARG BASE
FROM $BASE
USER root
# The JDK's package fails to install where slim images have removed this folder.
RUN mkdir -p /usr/share/man/man1 && \
    install-packages $(command -v gradle >/dev/null || echo default-jdk-headless gradle)
USER runner
