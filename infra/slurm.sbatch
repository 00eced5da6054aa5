#!/usr/bin/env bash
# Starts Ray on the job's nodes, and runs one command of anyshot3d on it. With the virtual environment active:
#   sbatch infra/slurm.sbatch run experiments/sweep.yaml
#SBATCH --job-name=anyshot3d
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --gpus-per-node=2
#SBATCH --time=2-00:00:00
# Ray's ports are fixed, so the nodes are not shared.
#SBATCH --exclusive
#SBATCH --mem=0
# Two minutes before the time limit, while Ray is still up, the run is told to save its checkpoints.
#SBATCH --signal=B:TERM@120
# A job that is started again goes on from the stored steps.
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

: "${1:?give a command, as in: sbatch infra/slurm.sbatch run experiments/sweep.yaml}"
: "${ANYSHOT3D_WORKDIR:?name a folder that every node shares}"
: "${MLFLOW_TRACKING_URI:?name the MLflow server}"

hosts=$(scontrol show hostnames "$SLURM_JOB_NODELIST")
mapfile -t nodes <<<"$hosts"

# The token is this job's own. srun passes it on in the environment, which other users cannot read.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
address="${nodes[0]}:6379"

started=()
trap 'kill "${started[@]}" 2>/dev/null || true; wait' EXIT

start_ray() {
    srun --nodes=1 --ntasks=1 --nodelist="$1" --cpus-per-task="$SLURM_CPUS_PER_TASK" --export=ALL \
        ray start --block --num-cpus="$SLURM_CPUS_PER_TASK" "${@:2}" &
    started+=($!)
}

# A run checks what it asks for against the nodes that are there at its start.
await_nodes() {
    local deadline=$((SECONDS + 600)) step
    local count='import ray, sys; ray.init(sys.argv[1]); print(sum(node["Alive"] for node in ray.nodes()))'
    until [ "$(timeout 60 python -c "$count" "$address" 2>/dev/null | tail -n 1)" = "${#started[@]}" ]; do
        for step in "${started[@]}"; do
            kill -0 "$step" 2>/dev/null || { echo "Ray has ended on a node. Its messages are above." >&2; exit 1; }
        done
        [ "$SECONDS" -lt "$deadline" ] || { echo "Not every node joined Ray in 10 minutes." >&2; exit 1; }
        sleep 2
    done
}

# Slurm runs this script on the first node, so the driver is beside the head and needs no job server.
start_ray "${nodes[0]}" --head --port=6379 --include-dashboard=false
await_nodes
for node in "${nodes[@]:1}"; do
    start_ray "$node" --address="$address"
done
await_nodes

# In the background, because bash holds a signal back until a foreground command has ended.
RAY_ADDRESS=$address python -m orchestrator "$@" &
driver=$!
trap 'kill "$driver"; wait "$driver"' TERM
wait "$driver"
