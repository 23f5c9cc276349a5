"""How many replicates there is room for."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import torch

CACHE = 48 * 2**20
"""On a CPU, a stack that works on more bytes than this leaves the cache, and is slower than its parts."""


def free_memory() -> int:
    """Bytes, within any limit that Slurm or a container sets."""
    used = psutil.Process().memory_info().rss
    free = [psutil.virtual_memory().available]
    with suppress(KeyError, ValueError):
        free.append(int(os.environ["SLURM_MEM_PER_NODE"]) * 2**20 - used)
    with suppress(OSError, ValueError):
        free.append(int(Path("/sys/fs/cgroup/memory.max").read_text()) - used)
    return min(free)


@dataclass
class Room:
    share: float = 0.5
    """Of the free memory."""
    device: torch.device | None = None

    def start(self) -> None:
        self.budget = self.share * free_memory()
        self.before = psutil.Process().memory_info().rss

    def stack_size(self, size: int, device: torch.device) -> int:
        if device.type == "cuda":
            return max(1, int(self.share * torch.cuda.mem_get_info(device)[0] / size))
        return max(1, int(min(self.budget, CACHE if device.type == "cpu" else self.budget) / size))

    def is_full(self, size: int, waiting: int) -> bool:
        """Whether one more replicate would be too many. Each that waits keeps its sample in memory."""
        held = psutil.Process().memory_info().rss - self.before
        return (held / waiting + size) * (waiting + 1) > self.budget or (
            waiting >= self.stack_size(size, self.device or torch.device("cpu"))
        )
