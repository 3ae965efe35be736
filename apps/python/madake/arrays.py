"""Checks a script's arrays, and converts them to what the control stream takes."""

from dataclasses import dataclass, fields
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

# The limits of geometry that can change in place.
MAX_BYTES = 1_000_000
MAX_INDEXED_VERTICES = 65_536

ArraysKind = Literal["mesh", "lines", "points", "large"]


def grid_triangles(rows: int, columns: int) -> NDArray[np.uint32]:
    """The triangles of a surface whose vertices are a grid, listed row by row."""
    index = np.arange(rows * columns, dtype=np.uint32).reshape(rows, columns)
    a, b, c, d = index[:-1, :-1], index[1:, :-1], index[1:, 1:], index[:-1, 1:]
    quads: NDArray[np.uint32] = np.stack([a, b, c, a, c, d], axis=-1)
    return quads.reshape(-1, 3)


def as_rows(name: str, given: ArrayLike, width: int) -> NDArray[Any]:
    array = np.asarray(given)
    if array.size and (array.ndim < 2 or array.shape[-1] != width):
        raise ValueError(f"{name} must have the shape (n, {width}), and not {array.shape}")
    return array.reshape(-1, width)


def as_indices(name: str, given: ArrayLike, width: int) -> NDArray[Any]:
    array = as_rows(name, given, width)
    if array.size and (array.dtype.kind not in "iu" or array.min() < 0 or array.max() >= 2**32):
        raise ValueError(f"{name} must be indices of vertices: whole numbers from 0")
    return array.astype("<u4")


def as_colour_bytes(given: ArrayLike) -> NDArray[Any]:
    array = as_rows("colours", given, 3)
    # Red is often written (1, 0, 0), and nobody means by it a shade of black.
    is_to_255 = array.dtype == np.uint8 or array.dtype.kind in "iu" and np.any(array > 1)
    scaled = array if is_to_255 else np.round(array * 255.0)
    if not np.all((scaled >= 0) & (scaled <= 255)):
        raise ValueError("colours must be floats from 0 to 1, or integers from 0 to 255")
    return scaled.astype(np.uint8)


def as_colour(given: ArrayLike) -> list[float]:
    """Red, green, blue and opacity, each from 0 to 1."""
    colour = np.asarray(given, dtype=float)
    if colour.shape not in [(3,), (4,)] or not np.all((colour >= 0) & (colour <= 1)):
        raise ValueError("a colour is red, green, blue and perhaps opacity, each from 0 to 1")
    return [*map(float, colour), 1.0][:4]


def as_numbers(given: ArrayLike) -> list[float]:
    return [float(number) for number in np.ravel(given)]


@dataclass
class Arrays:
    """Some of a geometry's arrays, in the types of the control stream."""

    vertices: NDArray[Any] | None
    colours: NDArray[Any] | None
    triangles: NDArray[Any] | None
    lines: NDArray[Any] | None

    @staticmethod
    def of(
        vertices: ArrayLike | None,
        colours: ArrayLike | None = None,
        triangles: ArrayLike | None = None,
        lines: ArrayLike | None = None,
    ) -> "Arrays":
        return Arrays(
            None if vertices is None else np.asarray(as_rows("vertices", vertices, 3), "<f4"),
            None if colours is None else as_colour_bytes(colours),
            None if triangles is None else as_indices("triangles", triangles, 3),
            None if lines is None else as_indices("lines", lines, 2),
        )

    def to_bytes(self) -> dict[str, bytes]:
        given = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: array.tobytes() for name, array in given.items() if array is not None}

    def kind(self) -> ArraysKind:
        if not self._can_change_in_place():
            return "large"
        if self.triangles is not None:
            return "mesh"
        return "points" if self.lines is None else "lines"

    def _can_change_in_place(self) -> bool:
        numbers, colours, triangles, lines = (
            0 if array is None else array.size
            for array in [self.vertices, self.colours, self.triangles, self.lines]
        )
        indices = triangles + lines
        fits_indices = indices == 0 or numbers // 3 <= MAX_INDEXED_VERTICES
        return fits_indices and 2 * (numbers + indices) + colours <= MAX_BYTES
