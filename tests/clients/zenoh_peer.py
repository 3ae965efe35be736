"""Runs stock Zenoh at a locator: a router, or a client that subscribes to all and publishes."""

import json
import sys

import zenoh

mode, locator = sys.argv[1:]
config = {
    "mode": mode,
    "listen" if mode == "router" else "connect": {"endpoints": [locator]},
    "scouting": {"multicast": {"enabled": False}},
}
with zenoh.open(zenoh.Config.from_json5(json.dumps(config))) as session:
    samples = []
    if mode == "client":
        session.declare_subscriber("**", samples.append)
    print(json.dumps({"event": "ready"}), flush=True)
    for order in map(json.loads, sys.stdin):
        if order["do"] == "put":
            session.put(order["key"], order["payload"])
        seen = [[str(it.key_expr), it.payload.to_bytes().decode("latin-1")] for it in samples]
        print(json.dumps({"reply": order["do"], "ok": True, "samples": seen}), flush=True)
