FROM python:3.12-slim

ARG EXTRAS=s3
COPY pyproject.toml README.md /src/
COPY mi_dask /src/mi_dask
RUN pip install --no-cache-dir "/src[${EXTRAS}]"
COPY deploy/aws-batch/batch-node /usr/local/bin/

RUN useradd --create-home --uid 1000 dask
USER 1000
WORKDIR /home/dask

# Without these certificates, no scheduler or worker starts from this image.
ENV DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=True
ENV DASK_DISTRIBUTED__COMM__DEFAULT_SCHEME=tls
ENV DASK_DISTRIBUTED__COMM__TLS__CA_FILE=/run/secrets/ca.pem
ENV DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT=/run/secrets/node.pem
ENV DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT=/run/secrets/node.pem
ENV DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT=/run/secrets/node.pem
# A worker is silent while pynndescent searches a part.
ENV DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL=15m
ENV DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT=5m

CMD ["mi-dask", "--help"]
