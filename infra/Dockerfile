# The image of every node. From the project's folder:
#   docker build --file infra/Dockerfile --tag anyshot3d:0.1.0 .
# torch brings CUDA 13's libraries, so a machine needs only NVIDIA's driver.
FROM python:3.14-slim-trixie

# Triton builds its launchers with a C compiler, and Ray's autoscaler starts workers with ssh and rsync.
# Debian drops old versions, so none is pinned.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev openssh-client rsync \
    && rm -rf /var/lib/apt/lists/*
# What NVIDIA's own images set, so that the driver is mounted and found.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility LD_LIBRARY_PATH=/usr/local/nvidia/lib64 PATH=$PATH:/usr/local/nvidia/bin

# Jobs start here, so experiments/sweep.yaml is found.
WORKDIR /opt/anyshot3d
COPY constraints.txt ./
# Gigabytes, in a layer that an edit of the code leaves alone. constraints.txt pins the version.
# hadolint ignore=DL3013
RUN pip install --no-cache-dir --constraint constraints.txt torch

COPY pyproject.toml README.md ./
COPY components components
COPY orchestrator orchestrator
COPY experiments experiments
# hadolint ignore=DL3013
RUN pip install --no-cache-dir --constraint constraints.txt --editable '.[triton]'

# Give the id of the user who owns the shared work folder.
ARG UID=1000
RUN useradd --no-log-init --create-home --shell /bin/bash --uid "$UID" anyshot3d
USER $UID
ENV HOME=/home/anyshot3d RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 MLFLOW_DISABLE_TELEMETRY=true
# `ray job stop` would otherwise allow 3 s for saving checkpoints.
ENV RAY_JOB_STOP_WAIT_TIME_S=90
CMD ["python", "-m", "orchestrator", "doctor"]
