"""Random draws for training. They are made on the CPU, so that every device gets the same."""

from collections.abc import Iterator

import torch
from torch import Tensor

from nmmr.data.sample import Sample


def batches(
    n: int, size: int, device: torch.device, generator: torch.Generator | None = None
) -> Iterator[Tensor | slice]:
    """Row numbers without end, shuffled anew for each epoch."""
    while True:
        if n <= size:
            yield slice(None)
        else:
            yield from torch.randperm(n, generator=generator).to(device).tensor_split(round(n / size))


def minibatches(sample: Sample, size: int) -> Iterator[Sample]:
    return (sample[rows] for rows in batches(len(sample), size, sample.device))


def noise_like(values: Tensor) -> Tensor:
    return torch.randn(values.shape).to(values)
