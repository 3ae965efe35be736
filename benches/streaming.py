"""Streams a mesh of 10,000 vertices at 60 Hz to another process, with Madake and with viser.

    pip install viser ./apps/python
    MADAKE=target/release/madake unshare --net sh -c 'ip link set lo up; python benches/streaming.py'

The bytes are all that the loopback device carries, so run it in a network namespace of its own.
viser's receiver only reads its WebSocket, where Madake's is a whole participant.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import madake
import numpy as np
import viser

SIDE = 100
RATE = 60
WARMING_SECONDS = 35
SECONDS = 60
FRAME_BYTES = SIDE * SIDE * 6
VISER_RECEIVER = """
import sys, viser, websockets.sync.client as client
protocol = f"viser-v{viser.__version__}"
with client.connect(sys.argv[1], subprotocols=[protocol], max_size=None) as socket:
    for message in socket:
        pass
"""

X, Z = np.meshgrid(*[np.linspace(-1, 1, SIDE)] * 2)
# A flag, of which every coordinate changes. One second of it is made beforehand.
FRAMES = [
    np.dstack(
        [X + 0.05 * np.cos(7 * Z + phase), 0.2 * np.sin(6 * X + phase), Z + X * np.sin(phase) / 9]
    )
    .reshape(-1, 3)
    .astype(np.float32)
    for phase in np.linspace(0, 2 * np.pi, RATE, endpoint=False)
]
TRIANGLES = madake.grid_triangles(SIDE, SIDE)


def processor_seconds(process):
    fields = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def megabytes_resident(process):
    return (
        int(Path(f"/proc/{process}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6
    )


def loopback_bytes():
    lines = Path("/proc/net/dev").read_text().splitlines()
    return next(int(line.split(":")[1].split()[0]) for line in lines if line.split()[0] == "lo:")


def children():
    return Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()


def stream(update, seconds):
    start = time.monotonic()
    for frame in range(seconds * RATE):
        time.sleep(max(0, start + frame / RATE - time.monotonic()))
        update(FRAMES[frame % RATE])


def measure(name, update, senders, receiver):
    """Streams, and returns the senders' share of a core and the megabytes a second."""

    def read():
        sending = sum(map(processor_seconds, senders))
        return np.array([time.monotonic(), sending, processor_seconds(receiver), loopback_bytes()])

    before = read()
    stream(update, SECONDS)
    seconds, sending, receiving, carried = read() - before
    print(
        f"{name}: {SECONDS * RATE / seconds:.1f} Hz, sending {sending / seconds:.1%} of a core, "
        f"receiving {receiving / seconds:.1%}, {carried / seconds / 1e6:.2f} MB/s"
    )
    return sending / seconds, carried / seconds


def with_madake(folder):
    os.environ["MADAKE_HOME"] = f"{folder}/host"
    with madake.host(headless=True) as host:
        [sender] = children()
        os.environ["MADAKE_HOME"] = f"{folder}/guest"
        with madake.open(host.link, untrusted="sandboxed") as guest:
            [receiver] = set(children()) - {sender}
            mesh = host.add_mesh("flag", FRAMES[0], TRIANGLES)

            def sizes():
                files = [path for path in Path(folder).rglob("*") if "sessions" in path.parts]
                disk = sum(path.stat().st_size for path in files if path.exists()) / 1e6
                return [round(it, 1) for it in [*map(megabytes_resident, [sender, receiver]), disk]]

            stream(mesh.update, WARMING_SECONDS)
            before, received = sizes(), guest.do("stats")["bytes_received"]
            costs = measure("Madake", mesh.update, ["self", sender], receiver)
            frames = (guest.do("stats")["bytes_received"] - received) / FRAME_BYTES / SECONDS
            print(f"the receiver got the bytes of {frames:.0f} frames a second")
            print(f"MB of the sender, the receiver and their stores: {before}, then {sizes()}")
            return costs


def with_viser():
    server = viser.ViserServer(host="127.0.0.1", verbose=False)
    mesh = server.scene.add_mesh_simple("/flag", FRAMES[0], TRIANGLES)
    address = f"ws://127.0.0.1:{server.get_port()}"
    with subprocess.Popen([sys.executable, "-c", VISER_RECEIVER, address]) as receiver:
        try:

            def update(vertices):
                mesh.vertices = vertices

            stream(update, 5)
            return measure(f"viser {viser.__version__}", update, ["self"], receiver.pid)
        finally:
            receiver.kill()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as homes:
        ours = with_madake(homes)
    time_ratio, bytes_ratio = np.divide(ours, with_viser())
    print(f"as shares of viser's: processor time {time_ratio:.2f}, bytes {bytes_ratio:.2f}")
    sys.exit(0 if max(time_ratio, bytes_ratio) < 1 else "that misses the goal")
