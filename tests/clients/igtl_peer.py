"""An OpenIGTLink client or server built on pyigtl.

Each JSON line of input sends a transform, or asks for the next transform that arrives.
"""

import json
import sys
import time

import numpy
import pyigtl

role, port = sys.argv[1], int(sys.argv[2])
peer = pyigtl.OpenIGTLinkServer(port) if role == "server" else pyigtl.OpenIGTLinkClient(port=port)

for line in sys.stdin:
    order = json.loads(line)
    reply = {"reply": order["do"], "ok": True}
    if order["do"] == "receive":
        reply["matrix"] = peer.wait_for_message(order["name"]).matrix.tolist()
    elif order["do"] == "long_name":
        while not (messages := peer.get_latest_messages()):
            time.sleep(0.02)
        reply["name"] = messages[0].metadata["IGTL_DEVICE_NAME"]
    else:
        # Slicer and PLUS also send other message types, which the bridge must skip.
        peer.send_message(pyigtl.ImageMessage(numpy.zeros((30, 30), numpy.uint8), device_name="US"))
        message = pyigtl.TransformMessage(order["matrix"], device_name=order["name"])
        if "status" in order:
            message.header_version = 2
            message.metadata = {"Source": "test", "TransformStatus": order["status"]}
        peer.send_message(message)
    print(json.dumps(reply), flush=True)
