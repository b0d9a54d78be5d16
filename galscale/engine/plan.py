"""What a dry run reports."""

from dataclasses import dataclass

from tqdm import tqdm

from galscale.engine.cluster import Cluster


@dataclass(frozen=True)
class Plan:
    """Estimates. `engine.arrays.footprint` gives a store's bytes and files."""

    bytes: float
    files: int
    scratch_bytes: float
    worker_memory: float
    core_seconds: float
    subject: str = ""
    """What would be written, in a few words."""

    def describe(self, cluster: Cluster) -> str:
        hours = self.core_seconds / 3600
        time = f"{hours:,.0f}" if hours >= 100 else f"{hours:.2g}"
        if cores := cluster.cores():
            shortest = tqdm.format_interval(self.core_seconds / cores)
            time += f" (at best {shortest} on {cores:,} cores)"
        memory = size(self.worker_memory)
        if (granted := cluster.worker_memory()) and granted < self.worker_memory:
            memory += f", but the cluster file grants {size(granted)}: ask for more"
        rows = {
            "Output": self.subject,
            "Bytes": f"{size(self.bytes)} ({round(self.bytes):,})",
            "Files": f"{self.files:,}",
            "Scratch": f"{size(self.scratch_bytes)} more while it runs",
            "Memory per worker": memory,
            "Core-hours": time,
        }
        lines = ["Dry run: nothing is written, and these are estimates."]
        lines += [f"  {name:<19}{value}" for name, value in rows.items() if value]
        if script := cluster.job_script():
            lines += ["Job script:", script]
        return "\n".join(lines)


def size(bytes: float) -> str:
    return tqdm.format_sizeof(bytes, "B")
