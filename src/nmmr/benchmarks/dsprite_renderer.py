"""Render the hearts of dSprites (Matthey et al. 2017) from their latents."""

from itertools import product
from typing import Any

import numpy as np

SIDE = 64


def render_hearts(scale: Any, orientation: Any, x: Any, y: Any) -> Any:
    """Binary images of shape (n, 64, 64), from indices in 0..5, 0..39, 0..31 and 0..31.

    The outline is the curve (sin^3 r, 13 cos r - 5 cos 2r - 2 cos 3r - cos 4r), solved for its inside.
    Each pixel is sampled at its centre.
    """
    latents = np.column_stack(np.broadcast_arrays(scale, orientation, x, y))
    distinct, position = np.unique(latents, axis=0, return_inverse=True)
    centres = np.arange(SIDE) + 0.5
    images = np.empty((len(distinct), SIDE, SIDE), bool)
    for start in range(0, len(distinct), 32):
        k, o, column, row = distinct[start : start + 32].T[:, :, None, None]
        size, angle = 0.5 + 0.1 * k, 2 * np.pi * o / 39
        dx, dy = centres - (16 + 32 * column / 31), centres[:, None] - (16 + 32 * row / 31)
        u = (dx * np.cos(angle) - dy * np.sin(angle)) / size
        v = (dx * np.sin(angle) + dy * np.cos(angle)) / size
        q, p = 1 - np.cbrt(u / 9.595) ** 2, -(v + 1.437) / 0.662
        images[start : start + 32] = (q > 0) & ((p - 4 + 2 * q + 8 * q**2) ** 2 <= q * (19 - 8 * q) ** 2)
    return images[position.ravel()]  # numpy 2.0.0 gives a column


def grid_images() -> Any:
    """The 588 noise-free test images."""
    x, y, scale, orientation = np.array(list(product(range(0, 31, 5), range(0, 31, 5), (0, 3, 5), (0, 10, 20, 30)))).T
    return render_hearts(scale, orientation, x, y).astype(np.float32)
