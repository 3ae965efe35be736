"""A script's handles to the objects of a session."""

import base64
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from madake.arrays import Arrays, as_colour, as_numbers
from madake.connection import Connection, Fields
from madake.controls import Control
from madake.errors import MadakeError
from madake.events import Callbacks


class SceneObject:
    """An object of the session. Each change is made for everyone."""

    def __init__(self, connection: Connection, callbacks: Callbacks, object_id: str, name: str):
        self._connection = connection
        self._callbacks = callbacks
        self.id = object_id
        self.name = name

    def __repr__(self) -> str:
        return f"<madake object {self.name!r}>"

    def do(self, command: str, /, **fields: Any) -> Fields:
        """Gives any command of the control stream on this object, and returns its reply."""
        return self._connection.request({"do": command, "object": self.id, **fields})

    def info(self) -> Fields:
        """All that the command `objects` says of it."""
        objects: list[Fields] = self._connection.request({"do": "objects"})["objects"]
        for info in objects:
            if info["id"] == self.id:
                return info
        raise MadakeError(f"{self.name} has been removed")

    @property
    def position(self) -> tuple[float, ...]:
        """Where it is in the world, in metres."""
        return tuple(self.info()["position"])

    @position.setter
    def position(self, position: ArrayLike) -> None:
        self.do("place", position=as_numbers(position))

    @property
    def rotation(self) -> tuple[float, ...]:
        """A quaternion: x, y, z, w."""
        return tuple(self.info()["rotation"])

    @rotation.setter
    def rotation(self, rotation: ArrayLike) -> None:
        self.do("place", rotation=as_numbers(rotation))

    @property
    def scale(self) -> float:
        """The factor on its natural size."""
        return float(self.info()["scale"])

    @scale.setter
    def scale(self, scale: float) -> None:
        self.do("scale", scale=float(scale))

    @property
    def controls(self) -> Mapping[str, Control]:
        """The controls that it offers, by name."""
        return {
            it["name"]: Control(self._connection, self._callbacks, self.id, it["name"], it["kind"])
            for it in self.do("controls")["controls"]
        }

    def set_colour(self, colour: ArrayLike) -> None:
        """Takes red, green, blue and perhaps opacity, each from 0 to 1."""
        self.do("update", colour=as_colour(colour))

    def configure(self, **config: Any) -> None:
        """Replaces these fields of its config. It keeps its state."""
        self.do("update", config=config)

    def send(self, message: str | bytes) -> bytes:
        """Gives its module a message, and returns the answer."""
        data = message.encode() if isinstance(message, str) else message
        reply = self._connection.request({"do": "send", "object": self.id}, {"data": data})
        return base64.b64decode(reply["data"])

    def to_local(self, point: ArrayLike) -> list[float]:
        """A point of the world, in this object's own frame."""
        info = self.info()
        offset = np.subtract(as_numbers(point), info["position"])
        axis, cosine = -np.array(info["rotation"][:3]), info["rotation"][3]
        twice = 2 * np.cross(axis, offset)
        return as_numbers((offset + cosine * twice + np.cross(axis, twice)) / info["scale"])

    def remove(self) -> None:
        """Removes it and its marks."""
        self.do("remove")


class Geometry(SceneObject):
    """A mesh, lines or points that were made of arrays."""

    @property
    def vertices(self) -> NDArray[np.float32]:
        """The vertices as they are shown here, in the object's own frame."""
        data = base64.b64decode(self.do("arrays")["vertices"])
        return np.frombuffer(data, "<f4").astype(np.float32).reshape(-1, 3)

    def update(
        self,
        vertices: ArrayLike | None = None,
        triangles: ArrayLike | None = None,
        *,
        colours: ArrayLike | None = None,
        lines: ArrayLike | None = None,
    ) -> None:
        """Replaces the arrays that are given. Call it as often as the picture should change."""
        arrays = Arrays.of(vertices, colours, triangles, lines)
        self._connection.request({"do": "update", "object": self.id}, arrays.to_bytes())


class FixedGeometry(Geometry):
    """Geometry that is too large to change in place, and so has been added as a model."""

    @property
    def vertices(self) -> NDArray[np.float32]:
        raise self._too_large()

    def update(self, *arguments: Any, **fields: Any) -> None:
        raise self._too_large()

    def _too_large(self) -> MadakeError:
        return MadakeError(
            f"{self.name} is too large to change or read in place, which takes up to about 55,000 "
            "vertices of a mesh or 160,000 points; use fewer, or add it again under the same name"
        )
