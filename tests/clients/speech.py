"""Makes speech with espeak-ng, and judges what was heard of it with pesq, pystoi and libopus."""

import ctypes
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from pesq import pesq
from pystoi import stoi
from scipy import signal
from scipy.io import wavfile

RATE = 16000
SENTENCES = {
    "en-gb": [
        "Turn the jaw towards me, and look at the left side.",
        "The fracture runs from the second molar down to the angle.",
        "I would move this piece forward by five millimetres.",
        "Can you put a pin where the nerve comes out?",
        "That leaves enough bone for two screws on each side.",
        "Please save the plan, so that we can print it tomorrow.",
    ],
    "en-us+f3": [
        "Yes, but the gap is wider than it looks from there.",
        "Let me measure it again before we cut anything.",
        "The plate has to follow the lower border closely.",
    ],
}


def read(path):
    """A file's left channel, at RATE. A file that is being written may be read."""
    rate, samples = wavfile.read(path)
    samples = samples.reshape(len(samples), -1)[:, 0] / 32768
    return signal.resample_poly(samples, RATE, rate)


def write(path, samples):
    wavfile.write(path, RATE, (np.clip(samples, -1, 1) * 32767).astype(np.int16))


def say(path, voice="en-gb"):
    pause = np.zeros(RATE // 2)
    parts = [pause]
    for sentence in SENTENCES[voice]:
        subprocess.run(["espeak-ng", "-v", voice, "-a", "60", "-w", path, sentence], check=True)
        parts += [read(path), pause]
    write(path, np.concatenate(parts))
    return {"seconds": sum(map(len, parts)) / RATE}


def lag_of(said, heard):
    """By how many samples `heard` follows `said`, by their envelopes and then by their waves."""
    low_pass = signal.butter(2, 50, fs=RATE, output="sos")
    first, second = (signal.sosfiltfilt(low_pass, np.abs(wave)) for wave in (said, heard))
    lags = signal.correlation_lags(len(heard), len(said))
    coarse = lags[np.argmax(signal.correlate(second - second.mean(), first - first.mean()))]
    is_near = np.abs(lags - coarse) < RATE // 250
    return int(lags[is_near][np.argmax(np.abs(signal.correlate(heard, said))[is_near])])


def aligned(said, heard, lag):
    padded = np.concatenate([np.zeros(len(said)), heard, np.zeros(len(said))])
    return padded[len(said) + lag :][: len(said)]


def score(said_path, heard_path):
    """STOI gets one alignment for the whole, so any change of the delay counts against it."""
    said, heard = read(said_path), read(heard_path)
    heard = aligned(said, heard, lag_of(said, heard))
    return {"pesq": pesq(RATE, said, heard, "wb"), "stoi": stoi(said, heard, RATE)}


def decode(packets_path, path):
    """Decodes a list of Opus packets with libopus. A null stands for 20 ms of silence."""
    opus = ctypes.CDLL("libopus.so.0")
    opus.opus_decoder_create.restype = ctypes.c_void_p
    decoder = ctypes.c_void_p(opus.opus_decoder_create(RATE, 1, None))
    frames = []
    with open(packets_path) as file:
        packets = json.load(file)
    for packet in packets:
        frame = (ctypes.c_float * 320)()
        if packet is not None:
            assert opus.opus_decode_float(decoder, bytes(packet), len(packet), frame, 320, 0) == 320
        frames.append(np.array(frame))
    write(path, np.concatenate(frames))
    return {}


def room_response():
    """A loudspeaker near the microphone, heard 6 dB down, in a room with a reverberation time of 0.3 s."""
    seconds = np.arange(int(0.3 * RATE)) / RATE
    response = np.random.default_rng(1).normal(size=len(seconds)) * 10 ** (-3 * seconds / 0.3)
    response *= 0.5 / np.linalg.norm(response)
    response[0] = 1
    return np.concatenate([np.zeros(RATE // 200), 0.5 * response / np.linalg.norm(response)])


def parec(device, server=None):
    options = ["--format=s16le", f"--rate={RATE}", "--channels=1", "--latency-msec=5", "-d", device]
    options += ["--server", server] if server else []
    return subprocess.Popen(["parec", *options], stdout=subprocess.PIPE, bufsize=0)


def room():
    """Plays the echo of the speakers into the microphone, until it is ended."""
    response = room_response()
    options = ["--format=s16le", f"--rate={RATE}", "--channels=1", "--latency-msec=60"]
    player = subprocess.Popen(["pacat", *options, "-d", "mouth"], stdin=subprocess.PIPE, bufsize=0)
    recorder = parec("speakers.monitor")
    random = np.random.default_rng(2)
    tail = np.zeros(len(response) - 1)
    player.stdin.write(bytes(RATE // 10))
    print(json.dumps({"event": "listening"}), flush=True)
    while chunk := recorder.stdout.read(4096):
        played = np.frombuffer(chunk, np.int16)
        echo = signal.fftconvolve(played, response)
        echo[: len(tail)] += tail
        heard, tail = echo[: len(played)], echo[len(played) :]
        noise = random.normal(size=len(played)) * 32768 * 10 ** (-65 / 20)
        player.stdin.write((heard + noise).astype(np.int16).tobytes())


def echo(far_path, near_path, path):
    """Writes what a microphone hears: the far speech's echo twice, the second time with the near speech."""
    far, near = read(far_path), read(near_path)
    delayed = np.concatenate([np.zeros(RATE // 20), far, far])
    heard = signal.fftconvolve(delayed, room_response())[: 2 * len(far)]
    heard[len(far) :][: len(near)] += near
    write(path, heard + np.random.default_rng(2).normal(size=len(heard)) * 10 ** (-65 / 20))
    wavfile.write(
        "played.wav", 3 * RATE, (signal.resample_poly(far, 3, 1) * 32767).astype(np.int16)
    )
    return {}


def echo_loss(far_path, heard_path):
    """How far below the room's echo of the far speech the start of a recording is, in decibels."""
    far = read(far_path)
    echo_energy = np.sum(signal.fftconvolve(far, room_response()) ** 2)
    residue = np.sum(read(heard_path)[: len(far)] ** 2)
    return {"decibels": 10 * np.log10(echo_energy / max(residue, 1e-9))}


def record(server, device, seconds):
    """Returns the samples, and when the first was recorded, by the chunk that came soonest."""
    with parec(device, server) as recorder:
        data, start = b"", float("inf")
        while len(data) < 2 * RATE * seconds:
            data += recorder.stdout.read(4096)
            start = min(start, time.monotonic() - len(data) / 2 / RATE)
        recorder.kill()
    return np.frombuffer(data, np.int16) / 32768, start


def delay(speaker_server, listener_server):
    """The delay from one server's microphone to another's speakers, over the next 8 s."""
    with ThreadPoolExecutor() as pool:
        said = pool.submit(record, speaker_server, "microphone", 8)
        heard = pool.submit(record, listener_server, "speakers.monitor", 8)
    (said, said_at), (heard, heard_at) = said.result(), heard.result()
    return {"milliseconds": 1000 * (lag_of(said, heard) / RATE + heard_at - said_at)}


if __name__ == "__main__":
    commands = [say, score, decode, room, echo, echo_loss, delay]
    command = next(command for command in commands if command.__name__ == sys.argv[1])
    print(json.dumps(command(*sys.argv[2:])))
