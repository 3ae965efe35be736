"""A script's place in a session."""

import atexit
import contextlib
import os
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from madake import ply
from madake.arrays import Arrays, ArraysKind, as_colour, as_numbers
from madake.connection import Connection, Fields
from madake.controls import Control, Panel
from madake.errors import MadakeError
from madake.events import Callback, Callbacks, EventQueue
from madake.notebook import Redirect, View
from madake.objects import FixedGeometry, Geometry, SceneObject
from madake.waiting import wait_in_slices

GEOMETRY = "madake/geometry"
MARKS = "madake/marks"

FilePath = str | os.PathLike[str]


class Session:
    """A participant in a session, from `madake.host` or `madake.open`.

    It leaves when it is closed, and at the latest when the script ends.
    """

    def __init__(self, arguments: Sequence[str]):
        self._events = EventQueue()
        self._callbacks = Callbacks()
        self._has_ended = threading.Event()
        self._redirect: Redirect | None = None
        # The geometry that this script has added, by name, each with the kind of its arrays.
        self._own_geometry: dict[str, tuple[Geometry, ArraysKind]] = {}
        self._connection = Connection(arguments, self._handle_event)
        self._panel = Panel(self._connection, self._callbacks)
        try:
            # A command is answered once the participant has joined.
            self.do("watch")
        except BaseException:
            self._connection.kill()
            self._connection.close()
            raise
        atexit.register(self.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getitem__(self, name: str) -> SceneObject:
        """The object with this name or id."""
        found = [it for it in self.objects if name in (it.name, it.id)]
        if len(found) != 1:
            # Madake says which of the two is wrong.
            self.do("parts", object=name)
            raise MadakeError(f"there is no object {name!r}")
        return found[0]

    def __contains__(self, name: str) -> bool:
        return any(name in (it.name, it.id) for it in self.objects)

    def _repr_html_(self) -> str:
        return self.view()._repr_html_()

    def do(self, command: str, /, **fields: Any) -> Fields:
        """Gives any command of the control stream, and returns its reply."""
        return self._connection.request({"do": command, **fields})

    @property
    def link(self) -> str:
        """The link that lets others in. Whoever has it can see and change everything."""
        return str(self.do("share")["url"])

    def share(self, role: Literal["editor", "viewer"] = "editor") -> str:
        """A link for this role."""
        return str(self.do("share", role=role)["url"])

    @property
    def objects(self) -> list[SceneObject]:
        """The objects and the marks, without the avatars."""
        return [
            (Geometry if info["module"] == GEOMETRY else SceneObject)(
                self._connection, self._callbacks, info["id"], info["name"]
            )
            for info in self.do("objects")["objects"]
            if info["avatar_of"] is None
        ]

    def events(self, timeout: float | None = None) -> Iterator[Fields]:
        """The unread events of the control stream, and those of the next `timeout` seconds."""
        return self._events.read(timeout)

    def wait(self, timeout: float | None = None) -> None:
        """Lets the callbacks run until the window is closed, Ctrl-C, or the time is up."""
        with contextlib.suppress(KeyboardInterrupt):
            wait_in_slices(self._has_ended.wait, timeout)

    def close(self) -> None:
        """Leaves the session, once somebody has this participant's work."""
        atexit.unregister(self.close)
        self._callbacks.put(None)
        try:
            with contextlib.suppress(MadakeError, TimeoutError):
                self._panel.remove()
        finally:
            self._connection.close()
        if self._redirect is not None:
            self._redirect.close()

    def view(self, height: int = 500, *, embed_link: bool = False) -> View:
        """The session's page, for a notebook's cell.

        If the browser is on another computer than the kernel, it needs `embed_link`. A saved
        notebook then holds the session's key.
        """
        if embed_link:
            return View(self.link, height)
        self._redirect = self._redirect or Redirect(lambda: self.link)
        return View(self._redirect.url, height)

    def add_mesh(
        self,
        name: str,
        vertices: ArrayLike,
        triangles: ArrayLike,
        *,
        colour: ArrayLike | None = None,
        colours: ArrayLike | None = None,
    ) -> Geometry:
        """Adds a surface. `colours` has one for each vertex."""
        return self._add_geometry(name, Arrays.of(vertices, colours, triangles), colour)

    def add_points(
        self,
        name: str,
        points: ArrayLike,
        *,
        colour: ArrayLike | None = None,
        colours: ArrayLike | None = None,
    ) -> Geometry:
        """Adds a point cloud. `colours` has one for each point."""
        return self._add_geometry(name, Arrays.of(points, colours), colour)

    def add_lines(
        self,
        name: str,
        vertices: ArrayLike,
        lines: ArrayLike | None = None,
        *,
        colour: ArrayLike | None = None,
        colours: ArrayLike | None = None,
    ) -> Geometry:
        """Adds line segments, each a pair of indices. By default they join the vertices in turn."""
        if lines is None:
            starts = np.arange(np.size(vertices) // 3 - 1)
            lines = np.column_stack([starts, starts + 1])
        return self._add_geometry(name, Arrays.of(vertices, colours, lines=lines), colour)

    def add_model(
        self, name: str, path: FilePath, *, units: Literal["mm", "cm", "m", "in"] | None = None
    ) -> SceneObject:
        """Adds a model file or a scan."""
        return self._add(name, model=os.fspath(path), units=units)

    def add_object(
        self, name: str, module: FilePath, *, position: ArrayLike = (0, 0, 0), **config: Any
    ) -> SceneObject:
        """Adds an object of a module, which is a URL or a .bar file."""
        source = os.fspath(module)
        return self._add(name, module=source, position=as_numbers(position), config=config)

    def add_pin(
        self, name: str, at: ArrayLike, text: str = "", *, on: SceneObject | None = None
    ) -> SceneObject:
        """Adds a pin at a point of the world. It moves with the object that it is `on`."""
        return self._add_mark(name, {"kind": "pin", "text": text}, on, at=at)

    def add_ruler(
        self, name: str, at: ArrayLike, to: ArrayLike, *, on: SceneObject | None = None
    ) -> SceneObject:
        """Adds a ruler between two points of the world."""
        return self._add_mark(name, {"kind": "ruler"}, on, at=at, to=to)

    def add_angle(
        self,
        name: str,
        at: ArrayLike,
        vertex: ArrayLike,
        to: ArrayLike,
        *,
        on: SceneObject | None = None,
    ) -> SceneObject:
        """Adds an angle of three points of the world."""
        return self._add_mark(name, {"kind": "angle"}, on, at=at, vertex=vertex, to=to)

    def measurements(self) -> list[Fields]:
        """Everyone's pins, rulers, angles and drawings."""
        return list(self.do("measurements")["marks"])

    def add_button(self, name: str, on_press: Callable[[], object] | None = None) -> Control:
        """Adds a button to everyone's panel."""
        button = self._panel.add(name, "button")
        if on_press is not None:
            button.on_press(on_press)
        return button

    def add_switch(
        self, name: str, value: bool = False, *, on_change: Callback | None = None
    ) -> Control:
        """Adds a switch to everyone's panel."""
        return self._add_control(name, "switch", on_change, value=bool(value))

    def add_slider(
        self,
        name: str,
        min: float,
        max: float,
        *,
        value: float | None = None,
        step: float = 0,
        unit: str = "",
        on_change: Callback | None = None,
    ) -> Control:
        """Adds a slider to everyone's panel. With no `step`, any number can be chosen."""
        numbers = {"min": min, "max": max, "step": step, "value": min if value is None else value}
        fields = {field: float(number) for field, number in numbers.items()}
        return self._add_control(name, "slider", on_change, unit=unit, **fields)

    def add_choice(
        self,
        name: str,
        options: Sequence[str],
        *,
        value: str | None = None,
        on_change: Callback | None = None,
    ) -> Control:
        """Adds a choice among `options` to everyone's panel."""
        return self._add_control(name, "choice", on_change, options=list(options), value=value)

    def add_text(self, name: str, value: str = "", *, on_change: Callback | None = None) -> Control:
        """Adds a line that people can change to everyone's panel."""
        return self._add_control(name, "text", on_change, value=value)

    def add_readout(self, name: str, value: object = "") -> Control:
        """Adds a line that people can only read to everyone's panel."""
        return self._add_control(name, "readout", None, value=str(value))

    def _add_control(
        self, name: str, kind: str, on_change: Callback | None, **fields: Any
    ) -> Control:
        control = self._panel.add(name, kind, **fields)
        if on_change is not None:
            control.on_change(on_change)
        return control

    def _add(self, name: str, **fields: Any) -> SceneObject:
        object_id = self.do("add", name=name, **fields)["id"]
        return SceneObject(self._connection, self._callbacks, object_id, name)

    def _add_mark(
        self, name: str, config: Fields, on: SceneObject | None, **points: ArrayLike
    ) -> SceneObject:
        for field, point in points.items():
            if on is None:
                config[field] = {"position": as_numbers(point)}
            else:
                config[field] = {"object": on.id, "position": on.to_local(point)}
        return self._add(name, module=MARKS, config=config)

    def _add_geometry(self, name: str, arrays: Arrays, colour: ArrayLike | None) -> Geometry:
        config = {} if colour is None else {"colour": as_colour(colour)}
        # A notebook's cell is often run again.
        old, old_kind = self._own_geometry.get(name, (None, None))
        kind = arrays.kind()
        if old is not None and old.id in self:
            if kind == old_kind != "large":
                update = {"do": "update", "object": old.id}
                self._connection.request(update, {"colours": b"", **arrays.to_bytes()})
                old.configure(colour=config.get("colour"))
                return old
            old.remove()
        if kind != "large":
            command = {"do": "add", "name": name, "config": config}
            object_id = self._connection.request(command, arrays.to_bytes())["id"]
            geometry = Geometry(self._connection, self._callbacks, object_id, name)
        else:
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, "geometry.ply")
                ply.write(path, arrays)
                object_id = self._add(name, model=str(path), units="m", position=[0, 0, 0]).id
            geometry = FixedGeometry(self._connection, self._callbacks, object_id, name)
            # A model would otherwise have its origin at its centre, and the axes of the models
            # beside it.
            geometry.configure(axes="y-up", centre=[0, 0, 0], **config)
        self._own_geometry[name] = (geometry, kind)
        return geometry

    def _handle_event(self, event: Fields | None) -> None:
        self._events.put(event)
        self._callbacks.put(event)
        if event is None:
            self._has_ended.set()
