"""Tracks with scikit-surgerynditracker, and prints a line for each tool and frame."""

import json
import os
import sys

from sksurgerynditracker.nditracker import NDITracker

device, *roms = sys.argv[1:]
if device.startswith("/"):
    line = {"tracker type": "polaris", "serial port": device}
else:
    host, port = device.split(":")
    line = {"tracker type": "vega", "ip address": host, "port": int(port)}

# The library and the ping that it runs print to standard output, so redirect that descriptor.
results = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)

tracker = NDITracker({**line, "romfiles": roms})
tracker.start_tracking()
poses = {}
while len(poses) < 60:
    handles, _, frames, matrices, _ = tracker.get_frame()
    for handle, frame, matrix in zip(handles, frames, matrices):
        poses[handle, int(frame)] = matrix.tolist()
tracker.close()
for (handle, frame), matrix in poses.items():
    print(json.dumps({"tool": handle, "frame": frame, "matrix": matrix}), file=results)
