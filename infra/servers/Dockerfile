# MLflow's server, at the version of the nodes' client. compose.yaml builds it.
FROM python:3.14-slim-trixie

COPY constraints.txt /tmp/
# hadolint ignore=DL3013
RUN pip install --no-cache-dir --constraint /tmp/constraints.txt 'mlflow[auth]' boto3 psycopg2-binary \
    && useradd --create-home --uid 1000 mlflow
COPY infra/servers/auth.ini /etc/mlflow/
USER 1000
WORKDIR /home/mlflow
