"""A DIS simulator built on opendis. pymap3d converts its coordinates to the session's.

Each JSON line of input sends an Entity State PDU, or asks for the next PDU of a given type.
"""

import io
import json
import socket
import sys

import numpy
import pymap3d
from opendis.DataOutputStream import DataOutputStream
from opendis.dis7 import EntityID, EntityStatePdu, EulerAngles, Vector3Double
from opendis.PduFactory import createPdu
from opendis.RangeCoordinates import GPS

origin = [float(number) for number in sys.argv[1].split(",")]
network = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
network.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
network.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
network.bind(("", 3000))


def in_session(east, north, up):
    return [float(east), float(up), float(-north)]


def nose_and_wing(yaw, pitch, roll):
    """An entity's body X and Y axes, in the frame that its Euler angles refer to."""
    (sy, sp, sr), (cy, cp, cr) = numpy.sin([yaw, pitch, roll]), numpy.cos([yaw, pitch, roll])
    return [cp * cy, cp * sy, -sp], [sr * sp * cy - cr * sy, sr * sp * sy + cr * cy, sr * cp]


def direction(geocentric):
    return in_session(*pymap3d.ecef2enuv(*geocentric, *origin[:2]))


def send(order):
    (latitude, longitude, height), angles = order["place"], numpy.radians(order["angles"])
    place = [*numpy.radians([latitude, longitude]), height]
    *location, psi, theta, phi = GPS().llarpy2ecef(*place, *reversed(angles))
    pdu = EntityStatePdu(
        entityID=EntityID(17, 23, order["entity"]),
        entityLocation=Vector3Double(*location),
        entityOrientation=EulerAngles(psi, theta, phi),
        entityAppearance=0,
        capabilities=0,
    )
    pdu.protocolVersion, pdu.exerciseID, pdu.pduType, pdu.pduStatus = order["version"], 1, 1, 0
    pdu.marking.setString(order["marking"])
    stream = io.BytesIO()
    pdu.serialize(DataOutputStream(stream))
    network.sendto(stream.getvalue(), (sys.argv[2], 3000))
    axes = [
        direction(pymap3d.enu2uvw(east, north, -down, latitude, longitude))
        for north, east, down in nose_and_wing(*angles)
    ]
    return {"position": in_session(*pymap3d.geodetic2enu(*order["place"], *origin)), "axes": axes}


def receive(order):
    while (pdu := createPdu(network.recv(8192))).pduType != order["type"]:
        pass
    if pdu.pduType != 1:
        return {"datum": json.loads(bytes(pdu.variableDatumRecords[0].variableData))}
    place, angles, speed = pdu.entityLocation, pdu.entityOrientation, pdu.entityLinearVelocity
    return {
        "marking": pdu.marking.charactersString(),
        "position": in_session(*pymap3d.ecef2enu(place.x, place.y, place.z, *origin)),
        "axes": [direction(axis) for axis in nose_and_wing(angles.psi, angles.theta, angles.phi)],
        "velocity": direction([speed.x, speed.y, speed.z]),
    }


print(json.dumps({"event": "listening"}), flush=True)
for line in sys.stdin:
    order = json.loads(line)
    fields = send(order) if order["do"] == "send" else receive(order)
    print(json.dumps({"reply": order["do"], "ok": True, **fields}), flush=True)
