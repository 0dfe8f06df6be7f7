"""PyTorch's side. Each line of input asks for a rate: values a sample, batch size, batches."""

import sys
import time

import torch
from torch.utils.data import DataLoader, Dataset

WORKERS, WARM_UP = map(int, sys.argv[1:])


class Filled(Dataset):
    def __init__(self, length, values):
        self.length, self.values = length, values

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return torch.full((self.values,), float(index))


def rate(values, size, count):
    dataset = Filled((WARM_UP + count) * size, values)
    for number, batch in enumerate(DataLoader(dataset, size, num_workers=WORKERS)):
        assert batch.numpy()[-1, -1] == (number + 1) * size - 1
        now = time.perf_counter()
        if number == WARM_UP - 1:
            started = now
    return count / (now - started)


print(torch.__version__, flush=True)
for line in sys.stdin:
    print(rate(*map(int, line.split())), flush=True)
