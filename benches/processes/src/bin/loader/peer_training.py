"""PyTorch's side of training.rs. Each line of input names a function and its numbers."""

import logging
import os
import sys
import time

import torch
from torch.utils.data import DataLoader, Dataset

WORKERS = int(sys.argv[1])
held: list[DataLoader] = []


class Warns(Dataset):
    def __init__(self, length: int, values: int, seconds: float) -> None:
        self.length, self.values, self.seconds = length, values, seconds

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> torch.Tensor:
        logging.warning("sample %d has a damaged header", index)
        time.sleep(self.seconds)
        return torch.full((self.values,), float(index))


class Reads(Dataset):
    def __init__(self, length: int, table: torch.Tensor) -> None:
        self.length, self.table = length, table

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> int:
        return int(self.table.numpy()[::4096].sum())


def waited(values: int, size: int, batches: int, epochs: int, step: int, sample: int) -> float:
    """The per cent of its time that a consumer waits. `step` and `sample` are microseconds."""
    dataset = Warns(batches * size, values, sample / 1e6)
    loader = DataLoader(dataset, size, shuffle=True, num_workers=WORKERS, persistent_workers=True)
    steps = []
    for _ in range(epochs):
        for _batch in loader:
            start = time.perf_counter()
            while (end := time.perf_counter()) - start < step / 1e6:
                pass
            steps.append((start, end))
    return 100 * (1 - sum(end - start for start, end in steps) / (steps[-1][1] - steps[0][0]))


def hold(size: int, workers: int) -> float:
    """Keeps a loader whose workers have each read all of a table, and returns the process id."""
    dataset = Reads(workers, torch.ones(size, dtype=torch.uint8))
    held.append(DataLoader(dataset, num_workers=workers, persistent_workers=True))
    assert all(total == size // 4096 for total in held[-1])
    return os.getpid()


logging.basicConfig(filename=os.devnull)
print(torch.__version__, flush=True)
for line in sys.stdin:
    name, *numbers = line.split()
    arguments = map(int, numbers)
    print(waited(*arguments) if name == "waited" else hold(*arguments), flush=True)
