# A JDK and Maven.
ARG BASE
FROM $BASE
USER root
# The JDK's package fails to install where slim images have removed this folder.
RUN mkdir -p /usr/share/man/man1 && \
    install-packages unzip $(command -v mvn >/dev/null || echo default-jdk-headless maven)
ENV MAVEN_CONFIG=
USER runner
