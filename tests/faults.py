"""Seeded faults, done to stored files and to a sweep that runs as a job on a real cluster."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

import psutil

WORKERS = ("vlm", "generator", "segmentor", "task")
KINDS = (*WORKERS, "trial", "coordinator", "node", "driver", "s3", "mlflow")
TITLES = {"trial": "ray::Batch", "coordinator": "ray::Coordinator", "driver": r"python -m orchestrator run"}
OUTAGE_SECONDS = 3


@dataclass(frozen=True)
class Fault:
    kind: str
    after: int
    """The steps that must have begun. For a kind of worker, only its own count."""
    delay: float


def draw(rng, kinds, steps):
    """`steps` are those of an undisturbed run, as `results.json` lists them."""

    def moment(kind):
        # The last steps are too short to be hit.
        return int(rng.integers(1, 1 + 0.7 * sum(kind not in WORKERS or step["actor"] == kind for step in steps)))

    return [Fault(kind, moment(kind), rng.uniform(0, 0.2)) for kind in kinds]


def harm(path, rng):
    """Delete a file, flip a bit in it, or cut it short."""
    data = bytearray(path.read_bytes())
    kind, at = rng.integers(3), rng.integers(len(data))
    data[at] ^= 1 << rng.integers(8)
    return path.unlink() if kind == 0 else path.write_bytes(data if kind == 1 else data[:at])


class Saboteur:
    def __init__(self, cluster, servers, new_node, steps):
        self.cluster, self.servers, self.new_node = cluster, servers, new_node
        self.actor_of = {step["name"]: step["actor"] for step in steps}
        self.repairs = {}

    def run(self, command, faults):
        """Return the faults that struck before the sweep ended. A job whose driver was killed is submitted again."""
        since, left, struck = time.time(), list(faults), []
        job = self.cluster.start_job(*command)
        with ThreadPoolExecutor(len(KINDS)) as self.background:
            try:
                while left and job.poll() is None:
                    began = self.cluster.began(since)
                    for fault in [fault for fault in left if self._strike(fault, began)]:
                        left.remove(fault)
                        struck.append(fault)
                        if fault.kind == "driver":
                            self.cluster.output_of(job, status=1)
                            job = self.cluster.start_job(*command)
                    time.sleep(0.05)
            finally:
                self.output = self.cluster.output_of(job)
        for repair in self.repairs.values():
            repair.result()
        return struck

    def _strike(self, fault, began):
        own = [line for line in began if fault.kind not in WORKERS or self.actor_of.get(line.name) == fault.kind]
        is_mending = fault.kind in self.repairs and not self.repairs[fault.kind].done()
        if len({line.key for line in own}) < fault.after or is_mending:
            return False
        time.sleep(fault.delay)
        if fault.kind in self.servers:
            self.servers[fault.kind].stop()
            self.repairs[fault.kind] = self.background.submit(self._restart, self.servers[fault.kind])
        elif fault.kind == "node":
            self.cluster.kill(self._node_of(own[-1].pid))
            self.repairs[fault.kind] = self.background.submit(self.new_node)
        else:
            with suppress(psutil.NoSuchProcess, IndexError):
                is_worker = fault.kind in WORKERS
                (psutil.Process(own[-1].pid) if is_worker else self.cluster.processes(TITLES[fault.kind])[0]).kill()
                return True
            return False
        return True

    def _node_of(self, pid):
        """Return the node on which a step has just begun, if that is still known."""
        with suppress(psutil.NoSuchProcess):
            parents = {parent.pid for parent in psutil.Process(pid).parents()}
            return next((node for node in self.cluster.nodes if node.pid in parents), self.cluster.nodes[0])
        return self.cluster.nodes[0]

    def _restart(self, server):
        time.sleep(OUTAGE_SECONDS)
        server.start()
