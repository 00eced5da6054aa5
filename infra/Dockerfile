# The image of every node. From the project's folder:
#   docker build --file infra/Dockerfile --tag anyshot3d:0.1.0 .
# `devel`, because spconv compiles kernels against CUDA's headers for a GPU that it has none for.
FROM nvidia/cuda:12.6.3-devel-ubuntu24.04

# Ray's cluster launcher copies files in with rsync. Ubuntu drops old versions, so none is pinned.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates python3-dev python3-venv rsync \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH

# Jobs start here, so experiments/sweep.yaml is found.
WORKDIR /opt/anyshot3d
COPY constraints.txt ./
# The default torch is built for CUDA 13, and spconv for 12.6. constraints.txt pins the version.
# hadolint ignore=DL3013
RUN pip install --no-cache-dir --no-deps --constraint constraints.txt \
    --index-url https://download.pytorch.org/whl/cu126 torch

COPY pyproject.toml README.md ./
COPY components components
COPY orchestrator orchestrator
COPY experiments experiments
# hadolint ignore=DL3013
RUN pip install --no-cache-dir --constraint constraints.txt --editable '.[cu126]'

# Give the id of the user who owns the shared work folder.
ARG UID=1000
RUN userdel --remove ubuntu && useradd --no-log-init --create-home --shell /bin/bash --uid "$UID" anyshot3d
USER $UID
ENV HOME=/home/anyshot3d RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 MLFLOW_DISABLE_TELEMETRY=true
# `ray job stop` would otherwise allow 3 s for saving checkpoints.
ENV RAY_JOB_STOP_WAIT_TIME_S=90
CMD ["python", "-m", "orchestrator", "doctor"]
