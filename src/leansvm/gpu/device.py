"""The GPU itself: whether there is one, and the way of arrays to it."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
import torch

DEVICE = "cuda:0"
# Older cards lack the matrix units that Triton uses.
_LEAST_CAPABILITY = 8, 0


@cache
def total_memory() -> int:
    """The bytes of the GPU, which has to be there."""
    advice = "Use device='cpu' (--device cpu) on this machine."
    if not (torch.version.cuda and torch.cuda.is_available()):
        cause = "PyTorch finds none" if torch.version.cuda else "this PyTorch is built without CUDA"
        raise ValueError(f"device='cuda' needs an NVIDIA GPU, and {cause}. {advice}")
    card = torch.cuda.get_device_properties(DEVICE)
    if (card.major, card.minor) < _LEAST_CAPABILITY:
        raise ValueError(
            f"device='cuda' needs compute capability 8.0 or later, and the {card.name} has "
            f"{card.major}.{card.minor}. {advice}"
        )
    return card.total_memory


@contextmanager
def on_gpu() -> Iterator[None]:
    """Surrounds all work on the GPU."""
    total = total_memory()
    try:
        with torch.cuda.device(DEVICE):
            yield
    except torch.OutOfMemoryError as error:
        raise MemoryError(
            f"The GPU has too little free memory for these rows ({total / 1e9:.0f} GB in all). It "
            "holds them dense, in 16 bytes a cell. Free its memory, or use device='cpu'."
        ) from error


def uploaded(array: np.ndarray) -> torch.Tensor:
    return torch.tensor(np.ascontiguousarray(array), device=DEVICE)
