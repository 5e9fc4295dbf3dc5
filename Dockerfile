# The service:           docker build -t tvseg .
# With method=deep too:  docker build -t tvseg --target deep .
# With extras:           docker build -t tvseg --build-arg EXTRAS=heic .

FROM python:3.14-slim AS build
WORKDIR /src
COPY pyproject.toml README.md ./
COPY app app
COPY model model
COPY training training
ARG EXTRAS
RUN python -m venv /opt/tvseg && /opt/tvseg/bin/pip install --no-cache-dir ".${EXTRAS:+[$EXTRAS]}"

FROM build AS install-deep
RUN XDG_DATA_HOME=/opt/share /opt/tvseg/bin/tvseg install deep

FROM build AS install-train
RUN /opt/tvseg/bin/pip install --no-cache-dir ".[train]"

FROM python:3.14-slim AS runtime
# rasterio's wheel links to it.
RUN apt-get update && apt-get install -y --no-install-recommends libexpat1 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/tvseg /opt/tvseg
ENV PATH=/opt/tvseg/bin:$PATH NUMBA_CACHE_DIR=/var/cache/tvseg
# A new volume at /models inherits this owner.
RUN install -d -o 10001 -g 10001 /var/cache/tvseg /models
USER 10001:10001
# The kernels are compiled for this CPU. On another kind, the first start compiles them again.
RUN python -m tvseg.jobs.warmup
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=3s --start-period=180s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/health'); assert c.getresponse().status == 200"]
ENTRYPOINT ["tvseg"]
CMD ["serve", "--host", "0.0.0.0"]

FROM runtime AS deep
# In the user's data directory, which leaves TVSEG_MODEL_DIR free for a volume.
COPY --from=install-deep /opt/share /opt/share
ENV XDG_DATA_HOME=/opt/share
RUN python -m tvseg.jobs.warmup

FROM runtime AS train
COPY --from=install-train /opt/tvseg /opt/tvseg
ENV HOME=/tmp
HEALTHCHECK NONE
ENTRYPOINT ["tvseg-train"]
CMD []

# The last stage is the one that a bare `docker build` makes.
FROM runtime
