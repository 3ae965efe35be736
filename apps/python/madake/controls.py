"""The controls of an object, and the panel that holds a script's own."""

import json
from collections.abc import Callable
from typing import Any, TypeVar

from madake.connection import Connection, Fields
from madake.errors import MadakeError
from madake.events import Callback, Callbacks

PANEL = "madake/panel"
REMOVING_SECONDS = 5

AnyCallback = TypeVar("AnyCallback", bound=Callback)
AnyAction = TypeVar("AnyAction", bound=Callable[[], object])


class Control:
    """A button, switch, slider, choice, text or readout. It is the same for everyone."""

    def __init__(
        self, connection: Connection, callbacks: Callbacks, object_id: str, name: str, kind: str
    ):
        self._connection = connection
        self._callbacks = callbacks
        self._object_id = object_id
        self.name = name
        self.kind = kind

    def __repr__(self) -> str:
        return f"<madake {self.kind} {self.name!r}>"

    @property
    def value(self) -> Any:
        """A number, a text, True or False. A button has None."""
        reply = self._connection.request({"do": "controls", "object": self._object_id})
        for control in reply["controls"]:
            if control["name"] == self.name:
                return control["value"]
        raise MadakeError(f"the control {self.name!r} has been removed")

    @value.setter
    def value(self, value: Any) -> None:
        # A numpy scalar has `item`, and is no JSON.
        value = value.item() if hasattr(value, "item") else value
        command = {"do": "set", "control": self.name, "value": value}
        if self.kind == "readout":
            command = {"do": "send", "text": json.dumps({self.name: str(value)})}
        self._connection.request({**command, "object": self._object_id})

    def press(self) -> None:
        """Presses a button."""
        self.value = None

    def on_change(self, callback: AnyCallback) -> AnyCallback:
        """Has `callback` called with each new value, on another thread. It can be a decorator."""
        self._callbacks.add(self._object_id, self.name, callback)
        return callback

    def on_press(self, callback: AnyAction) -> AnyAction:
        """Has `callback` called at each press, on another thread. It can be a decorator."""
        self._callbacks.add(self._object_id, self.name, lambda _: callback())
        return callback


class Panel:
    """The object that holds a script's controls. It is added with the first of them."""

    def __init__(self, connection: Connection, callbacks: Callbacks):
        self._connection = connection
        self._callbacks = callbacks
        self._id = ""
        self._controls: dict[str, Fields] = {}

    def add(self, name: str, kind: str, **fields: Any) -> Control:
        """Adds a control, in the place of any that has its name."""
        objects = self._connection.request({"do": "objects"})["objects"]
        is_present = any(other["id"] == self._id for other in objects)
        # If somebody has removed the panel, its controls have gone with it.
        controls = dict(self._controls) if is_present else {}
        controls[name] = {"name": name, "kind": kind, **fields}
        config = {"controls": list(controls.values())}
        if is_present:
            self._connection.request({"do": "update", "object": self._id, "config": config})
        else:
            taken = {other["name"] for other in objects}
            names = ["controls", *(f"controls-{number + 2}" for number in range(len(taken)))]
            title = next(title for title in names if title not in taken)
            command = {"do": "add", "name": title, "module": PANEL, "config": config}
            self._id = self._connection.request(command)["id"]
        self._controls = controls
        self._callbacks.forget(self._id, name)
        return Control(self._connection, self._callbacks, self._id, name, kind)

    def remove(self) -> None:
        """Removes the controls, which would do nothing without their script."""
        if self._id:
            self._connection.request({"do": "remove", "object": self._id}, timeout=REMOVING_SECONDS)
