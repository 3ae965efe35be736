"""Shared 3D sessions from a link, driven from Python.

>>> with madake.host("jaw.stl") as session:
...     print(session.link)
...     session["jaw"].position = (0, 0.1, 0)
...     session.wait()

Lengths are in metres, and Y is up.
"""

from madake.arrays import grid_triangles
from madake.controls import Control
from madake.errors import MadakeError
from madake.objects import Geometry, SceneObject
from madake.session import Session
from madake.starting import host, open

__all__ = [
    "Control",
    "Geometry",
    "MadakeError",
    "SceneObject",
    "Session",
    "grid_triangles",
    "host",
    "open",
]
