# Any base with Python 3.11 or later, and its venv and ensurepip modules, will do.
ARG BASE_IMAGE=docker.io/library/python:3.11-slim

FROM ${BASE_IMAGE} AS build
# "nebius" adds that provider of GPU clusters.
ARG EXTRAS=""
COPY pyproject.toml README.md LICENSE /source/
COPY src /source/src
RUN python3 -m venv /opt/hwprofiles \
    && /opt/hwprofiles/bin/pip install --no-cache-dir "/source${EXTRAS:+[$EXTRAS]}" \
    && /opt/hwprofiles/bin/pip uninstall --yes pip setuptools

FROM ${BASE_IMAGE}
LABEL org.opencontainers.image.title="hwprofiles" org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /opt/hwprofiles /opt/hwprofiles
ENV PATH=/opt/hwprofiles/bin:/usr/local/bin:/usr/bin:/bin
# glibc would keep freed memory for each thread, and Python runs only one at a time.
ENV MALLOC_ARENA_MAX=1
# A number, because the kubelet cannot check `runAsNonRoot` against a name.
USER 65532:65532
ENTRYPOINT ["hwp"]
CMD ["--help"]
