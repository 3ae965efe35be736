"""Decodes BX and TX replies with ndicapi. Each input line is a command and its reply in hex."""

import contextlib
import json
import os
import socket
import sys

import ndicapy

OUT_OF_VOLUME = 0xC0

polls = [line.split() for line in sys.stdin]
listener = socket.create_server(("127.0.0.1", 0))

# ndicapi holds the GIL while it waits for a reply, so the mock device is another process.
if os.fork() == 0:
    connection, _ = listener.accept()
    for _, reply in polls:
        while connection.recv(1) not in (b"\r", b""):
            pass
        connection.sendall(bytes.fromhex(reply))
    os._exit(0)

device = ndicapy.ndiOpenNetwork(*listener.getsockname())


def decode(kind, handle):
    pose, frame, port = (
        getattr(ndicapy, f"ndiGet{kind}{what}")(device, bytes([handle]))
        for what in ("Transform", "Frame", "PortStatus")
    )
    if isinstance(pose, str):
        return {"frame": frame, "status": pose.lower()}
    status = "out-of-volume" if port & OUT_OF_VOLUME else "valid"
    return {"frame": frame, "status": status, "numbers": pose}


decoded = []
for command, _ in polls:
    # The binding fails to decode a binary reply as text, but only after ndicapi has parsed it.
    with contextlib.suppress(UnicodeDecodeError):
        ndicapy.ndiCommand(device, command)
    decoded.append({handle: decode(command[:2], handle) for handle in (1, 2)})
json.dump(decoded, sys.stdout)
