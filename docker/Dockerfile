# Build from the project's root: docker build -f docker/Dockerfile -t normtrace .
ARG BASE_IMAGE=python:3.11-slim-bookworm

FROM ${BASE_IMAGE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src
COPY docker/requirements.txt docker/build-requirements.txt ./
RUN python3 -m venv /opt/build \
    && /opt/build/bin/pip install --quiet --require-hashes -r build-requirements.txt \
    && python3 -m venv /opt/normtrace \
    && /opt/normtrace/bin/pip install --quiet --require-hashes -r requirements.txt
COPY . ./
# The kernels are compiled here, so that a new volume starts out with them.
RUN /opt/build/bin/hatchling build --target wheel \
    && /opt/normtrace/bin/pip install --quiet --no-deps dist/*.whl \
    && /opt/normtrace/bin/pip check \
    && NUMBA_CACHE_DIR=/data/kernels /opt/normtrace/bin/python -c "from normtrace_service.core.service import warm_up; warm_up()"

FROM ${BASE_IMAGE}
COPY --from=build /opt/normtrace /opt/normtrace
COPY --from=build --chown=10001:10001 /data /data
ENV PATH=/opt/normtrace/bin:$PATH \
    NORMTRACE_HOST=0.0.0.0 \
    NORMTRACE_PORT=8000 \
    NORMTRACE_STORE=/data/store \
    NUMBA_CACHE_DIR=/data/kernels
USER 10001:10001
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=120s \
    CMD ["python", "-c", "import os, http.client as h; c = h.HTTPConnection('127.0.0.1', int(os.environ['NORMTRACE_PORT'])); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
CMD ["normtrace", "serve"]
