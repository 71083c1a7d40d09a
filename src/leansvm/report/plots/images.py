"""Rows that are images, shown as images."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from leansvm.files.dataset import is_image_shape
from leansvm.model.matrices import as_dense
from leansvm.report.plots.scores import take
from leansvm.report.plots.style import literal, prepare, sample, short

_MAX_CLASSES, _ACROSS, _LINES = 12, 16, 10
# A larger image is thinned to about this many pixels a side.
_MAX_SIDE = 64


def plot_images(X: Any, y: Any, shape: Sequence[int], *, ax: Axes | None = None) -> Axes:
    """Draw rows as images, grouped by class: up to 192 of them, of the first 12 classes.

    Parameters
    ----------
    X, y : the rows to show, such as the kept ones, and their labels
    shape : (height, width) or (height, width, channels)
    ax : Axes, optional

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from leansvm.files import read
    >>> digits = read("digits")
    >>> ax = plot_images(digits.X[:30], digits.y[:30], (8, 8), ax=Figure().subplots())
    >>> len(ax.get_yticks())
    10
    """
    X, y = X if hasattr(X, "shape") else np.asarray(X), np.ravel(y)
    if not is_image_shape(shape) or np.prod(shape) != np.prod(X.shape[1:]):
        raise ValueError(f"Rows of {np.prod(X.shape[1:]):,} values are no images of shape {shape}.")
    if len(y) != X.shape[0] or not len(y):
        raise ValueError(f"There are {X.shape[0]:,} images and {len(y):,} labels.")
    classes = np.unique(y)
    labels = classes[:_MAX_CLASSES]
    most = _ACROSS * max(1, _LINES // len(labels))
    members = [sample(np.flatnonzero(y == label), most) for label in labels]
    across = min(_ACROSS, max(map(len, members)))
    lines = [rows[k : k + across] for rows in members for k in range(0, len(rows), across)]

    step = -(-max(shape[:2]) // _MAX_SIDE)
    images = np.asarray(as_dense(take(X, np.concatenate(lines))), float)
    images = images.reshape(len(images), *shape[:2], -1)[:, ::step, ::step, :3]
    images = (images - images.min()) / (np.ptp(images) or 1)
    height, width = images.shape[1:3]
    gap = max(1, height // 14)
    sheet, tiles = np.ones((len(lines), height + gap, across, width + gap, 3)), iter(images)
    for line, rows in enumerate(lines):
        for place, tile in zip(range(len(rows)), tiles, strict=False):
            # One channel is ink on a light grey, so that each tile shows against the page.
            sheet[line, :height, place, :width] = tile if tile.shape[2] == 3 else 0.94 * (1 - tile)

    ax = prepare(ax)
    ax.imshow(sheet.reshape(len(lines) * (height + gap), -1, 3))
    starts = np.cumsum([0, *(-(-len(rows) // across) for rows in members[:-1])])
    names = [short(label, 18) for label in labels]
    ax.set_yticks(starts * (height + gap) + (height - 1) / 2, names, **literal(names))
    ax.set_xticks([])
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    caption = "Each image is one row, and its class is on the left."
    if len(images) < len(y):
        of = f", from {len(labels)} of {len(classes):,} classes" * (len(labels) < len(classes))
        caption += f" Drawn: {len(images):,} of {len(y):,}{of}."
    ax.set_label(caption)
    return ax
