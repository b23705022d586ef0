# Build from the repository's root: docker build -f deploy/Dockerfile -t streamlineage .
FROM python:3.11-slim AS build
RUN python -m venv /opt/streamlineage
WORKDIR /source
COPY pyproject.toml README.md ./
COPY src src
RUN /opt/streamlineage/bin/pip install --no-cache-dir '.[all]'

FROM python:3.11-slim
# A new volume takes its owner from this directory.
RUN groupadd --gid 10001 streamlineage \
    && useradd --uid 10001 --gid 10001 --no-create-home --home-dir /var/lib/streamlineage streamlineage \
    && install -d -o 10001 -g 10001 /var/lib/streamlineage
COPY --from=build /opt/streamlineage /opt/streamlineage
ENV PATH=/opt/streamlineage/bin:$PATH PYTHONUNBUFFERED=1
# Numeric, so that Kubernetes can verify runAsNonRoot.
USER 10001:10001
WORKDIR /var/lib/streamlineage
VOLUME /var/lib/streamlineage
EXPOSE 9464
ENTRYPOINT ["streamlineage"]
CMD ["run", "--state-dir", "/var/lib/streamlineage", "--http-host", "0.0.0.0", "--http-port", "9464"]
