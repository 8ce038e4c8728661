ARG PYTHON_IMAGE=python:3.11-slim

FROM ${PYTHON_IMAGE} AS build
ARG EXTRAS=aws,azure,gcp,kafka,mongodb,mqtt,mysql,postgres
COPY pyproject.toml requirements.lock README.md LICENSE /opt/source/
COPY src /opt/source/src
RUN python -m venv /opt/app/venv \
 && /opt/app/venv/bin/pip install --quiet --no-cache-dir --disable-pip-version-check \
    -c /opt/source/requirements.lock "/opt/source[${EXTRAS}]"

FROM ${PYTHON_IMAGE}
COPY --from=build /opt/app/venv /opt/app/venv
RUN install -d /opt/app/custom && install -d -o 10001 -g 10001 /opt/app/project
ENV PATH=/opt/app/venv/bin:$PATH \
    HOME=/tmp \
    ROWLIFT_HOST=0.0.0.0 \
    ROWLIFT_PLUGINS=/opt/app/custom
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /opt/app/project
EXPOSE 9898
HEALTHCHECK CMD python -c "import os, http.client as h; c = h.HTTPConnection('127.0.0.1', int(os.getenv('ROWLIFT_PORT', 9898)), timeout=5); c.request('GET', '/health'); exit(c.getresponse().status != 200)"
ENTRYPOINT ["rowlift"]
CMD ["serve", "."]
