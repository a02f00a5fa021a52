"""Putting rows and units in spatial order, and judging when skipping far blocks pays."""

import os

import numpy as np

from hbfast import tuning
from hbfast.kernels.contract import MAX_SPATIAL_DIMS, TILE_ROWS
from hbfast.kernels.curve import hilbert_order
from hbfast.kernels.layout import ColumnMap, Layout, Shape

ORDERING_COST = 250  # of putting one row in spatial order, in vector multiply-adds


def suits_skipping(n_units: int, n_dims: int) -> bool:
    return n_units >= tuning.MIN_SKIPPING_UNITS and n_dims <= MAX_SPATIAL_DIMS


def can_skip(shape: Shape, n_units: int) -> bool:
    return bool(shape.traits.reach) and suits_skipping(n_units, shape.n_dims)


def is_spatial(layout: Layout) -> bool:
    """Whether rows and units can be put in order. Above layers, a row's place is known only once it is in a tile."""
    return can_skip(layout.shape, layout.n_units) and not layout.layer_shapes


def reach(layout: Layout) -> float | None:
    """The q beyond which G is below the unit roundoff, or None if nothing is to be skipped."""
    shape = layout.shape
    if not (shape.traits.reach and is_spatial(layout)) or os.environ.get("HBFAST_SKIP") == "off":
        return None
    # The margin covers rounding in the boxes themselves.
    return 1.01 * shape.traits.reach(float(np.finfo(shape.dtype).eps) / 2)


def order_rows(table: np.ndarray, input_map: ColumnMap, centers: np.ndarray) -> np.ndarray:
    """An order in which neighbours are close, along a curve through the region of `centers`."""
    low = centers.min(axis=0)
    span = float((centers.max(axis=0) - low).max()) or 1.0
    transform = input_map.transform if input_map.transform.ndim == 2 else np.diag(input_map.transform)
    return hilbert_order(table, input_map.offset, transform / span, (input_map.origin + low) / span)


def order_units(centers: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    """Spatial order within classes of width, since one wide unit makes its whole block wide."""
    ridge = 1e-12 * np.trace(matrices, axis1=1, axis2=2).max() + 1e-300
    variances = np.linalg.inv(matrices + ridge * np.eye(centers.shape[1])).diagonal(axis1=1, axis2=2)
    log_widths = np.log2(np.abs(variances).max(axis=1)) / 2
    classes = np.floor(log_widths - np.median(log_widths)).clip(-1, 3)
    order = order_rows(centers, ColumnMap.identity(centers.shape[1]), centers)
    return order[np.argsort(classes[order], kind="stable")]


def skipping_pays(shape: Shape, boxes: np.ndarray, centers: np.ndarray, n_rows: int) -> bool:
    """Estimate the share of blocks that a tile would visit, if rows were spread like the centres."""
    low, high = centers.min(axis=0), centers.max(axis=0)
    widths = np.minimum(boxes[..., 1], high) - np.maximum(boxes[..., 0], low)
    tile = (TILE_ROWS / max(n_rows, 1)) ** (1 / shape.n_dims)
    visited = np.minimum(widths / np.maximum(high - low, 1e-300) + tile, 1).prod(axis=1).mean()
    return bool((1 - visited) * len(boxes) * (shape.block_size + 12) > ORDERING_COST)
