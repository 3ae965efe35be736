// The sound devices of the page, for the `voice` module. `sound.js` has the codec and the mixer.
//
// Output is scheduled ahead in short buffers, since a page that is not secure has no audio worklets.

const RATE = 48000;
const BLOCK_SAMPLES = 480;
/** How far ahead output is scheduled, in seconds. It grows when the page has been too busy to keep up. */
const MIN_LEAD = 0.06;
const MAX_LEAD = 0.5;
const LEAD_GROWTH = 1.5;
/** The share of the lead that is given up with each block. */
const LEAD_DECAY = 0.0002;
const TOP_UP_MILLISECONDS = 15;
const RETRY_MILLISECONDS = 2000;
/** How long a context may take to start before the browser is taken to be waiting for a gesture. */
const START_MILLISECONDS = 1000;

const NOT_THERE = "the device is not there; plug it in, or choose another";
/** @type {Record<string, string>} */
const MICROPHONE_ERRORS = {
  NotAllowedError: "the browser has not allowed it; allow the microphone for this page, beside its address",
  NotFoundError: "this device has no microphone; plug one in",
  NotReadableError: "another program is using it; close that, or choose another microphone",
  OverconstrainedError: NOT_THERE,
};
const NOT_DOWNLOADED = "the page's code for sound could not be downloaded; check the connection, and try again";
const NOT_SECURE =
  "a browser lets only a secure page speak; ask for a link through a relay, which begins with https, or open this one in Madake";

/** @typedef {(kind: string, text?: string, bytes?: Uint8Array) => void} Report */
/** @typedef {typeof import("./sound.js")} Codec */

/** The audio context and the codec. Each is made when it is first needed. */
class Engine {
  /** @type {AudioContext | undefined} */
  #context;
  /** @type {Promise<Codec> | undefined} */
  #codec;
  #loads = 0;
  #outputId = "";

  /**
   * @param {(name: string) => Promise<Response>} download
   * @param {Report} report
   */
  constructor(download, report) {
    this.download = download;
    this.report = report;
  }

  get context() {
    this.#context ??= this.#createContext();
    return this.#context;
  }

  get codec() {
    this.#codec ??= this.#loadCodec().catch(() => {
      this.discardCodec();
      throw NOT_DOWNLOADED;
    });
    return this.#codec;
  }

  /** Has the codec loaded anew, after it has failed. */
  discardCodec() {
    this.#codec = undefined;
  }

  /** @param {string} id */
  async setOutput(id) {
    this.#outputId = id === "default" ? "" : id;
    await /** @type {any} */ (this.#context)?.setSinkId?.(this.#outputId);
  }

  #createContext() {
    const options = { sampleRate: RATE, sinkId: this.#outputId };
    const context = new AudioContext(options);
    const reportState = () =>
      context.state === "running"
        ? this.report("outputWorks")
        : this.report("outputProblem", "the browser plays nothing until you click or tap the page");
    context.onstatechange = reportState;
    setTimeout(reportState, START_MILLISECONDS);
    for (const gesture of ["pointerup", "keydown"]) {
      window.addEventListener(gesture, () => context.resume(), { capture: true });
    }
    return context;
  }

  async #loadCodec() {
    // Each address gives a new instance of the bindings.
    /** @type {Codec} */
    const codec = await import(`./sound.js#${this.#loads++}`);
    await codec.default({ module_or_path: this.download("sound_bg.wasm") });
    return codec;
  }
}

class Playback {
  /** @type {import("./sound.js").Mixer | undefined} */
  #mixer;
  #lead = MIN_LEAD;
  /** The sample of the context's at which the next block is to play, or 0 while the mixer is idle. */
  #playhead = 0;
  #isSounding = false;
  #timer = 0;
  #retryAt = 0;

  /** @param {Engine} engine */
  constructor(engine) {
    this.engine = engine;
  }

  /** @param {Uint8Array} command */
  async mix(command) {
    if (performance.now() < this.#retryAt) {
      return;
    }
    const { context } = this.engine;
    try {
      const { Mixer } = await this.engine.codec;
      if (context.state === "running") {
        this.#mixer ??= new Mixer();
        this.#mixer.handle(command);
        this.#topUp();
      }
    } catch {
      this.#restart();
    }
  }

  /** Drops the codec, which has failed or could not be downloaded. The next sound loads it anew. */
  #restart() {
    this.#mixer = undefined;
    this.#retryAt = performance.now() + RETRY_MILLISECONDS;
    this.engine.discardCodec();
  }

  #topUp() {
    clearTimeout(this.#timer);
    if (!this.#mixer || this.#mixer.is_idle()) {
      this.#playhead = 0;
      return;
    }
    const now = this.engine.context.currentTime * RATE;
    if (this.#playhead <= now) {
      this.#lead = Math.min(MAX_LEAD, this.#lead * (this.#isSounding ? LEAD_GROWTH : 1));
      this.#playhead = Math.ceil(now + this.#lead * RATE) - BLOCK_SAMPLES;
    }
    const blocks = Math.floor((now + this.#lead * RATE + 1 - this.#playhead) / BLOCK_SAMPLES);
    if (blocks > 0) {
      this.#schedule(this.#mixer, blocks);
    }
    this.#timer = setTimeout(() => {
      try {
        this.#topUp();
      } catch {
        this.#restart();
      }
    }, TOP_UP_MILLISECONDS);
  }

  /**
   * @param {import("./sound.js").Mixer} mixer
   * @param {number} blocks
   */
  #schedule(mixer, blocks) {
    const { context } = this.engine;
    const buffer = context.createBuffer(2, blocks * BLOCK_SAMPLES, RATE);
    for (let index = 0; index < blocks; index += 1) {
      const block = mixer.next_block();
      for (const ear of [0, 1]) {
        const samples = block.subarray(ear * BLOCK_SAMPLES, (ear + 1) * BLOCK_SAMPLES);
        buffer.getChannelData(ear).set(samples, index * BLOCK_SAMPLES);
      }
      this.#isSounding = block.some((sample) => sample !== 0);
      this.#lead = Math.max(MIN_LEAD, this.#lead * (1 - LEAD_DECAY));
    }
    const source = new AudioBufferSourceNode(context, { buffer });
    source.connect(context.destination);
    source.start(this.#playhead / RATE);
    this.#playhead += buffer.length;
  }
}

class Microphone {
  /** Aborting it closes the device, even one that is still being opened. */
  #use = new AbortController();

  /** @param {Engine} engine */
  constructor(engine) {
    this.engine = engine;
  }

  stop() {
    this.#use.abort();
  }

  /** @param {string} id */
  async start(id) {
    this.stop();
    this.#use = new AbortController();
    const { signal } = this.#use;
    try {
      await this.#open(id, signal);
      this.engine.report("microphoneOpened");
    } catch (error) {
      this.#fail(signal, MICROPHONE_ERRORS[/** @type {Error} */ (error).name] ?? String(error));
    }
  }

  /**
   * @param {AbortSignal} signal
   * @param {string} reason
   */
  #fail(signal, reason) {
    if (!signal.aborted) {
      this.stop();
      this.engine.report("microphoneFailed", reason);
    }
  }

  /**
   * @param {string} id
   * @param {AbortSignal} signal
   */
  async #open(id, signal) {
    if (!isSecureContext) {
      throw NOT_SECURE;
    }
    const deviceId = id === "default" ? undefined : { exact: id };
    const audio = { deviceId, echoCancellation: true, noiseSuppression: true };
    const stream = await navigator.mediaDevices.getUserMedia({ audio });
    const [track] = stream.getAudioTracks();
    if (signal.aborted) {
      track.stop();
    }
    signal.addEventListener("abort", () => track.stop());
    track.onended = () => this.#fail(signal, "the device has been unplugged; plug it in, or choose another");

    const { context, codec, report } = this.engine;
    void context.resume();
    const [{ Encoder }] = await Promise.all([
      codec,
      context.audioWorklet.addModule(new URL("capture.js", import.meta.url)),
    ]);
    signal.throwIfAborted();
    const encoder = Encoder.start();
    const source = context.createMediaStreamSource(stream);
    const mono = { numberOfOutputs: 0, channelCount: 1, channelCountMode: /** @type {const} */ ("explicit") };
    const capture = new AudioWorkletNode(context, "capture", mono);
    source.connect(capture);
    capture.port.onmessage = ({ data }) => {
      try {
        report("captured", "", encoder.encode(data));
      } catch {
        this.engine.discardCodec();
        this.#fail(signal, "its encoder has failed; turn it on again");
      }
    };
    signal.addEventListener("abort", () => {
      capture.port.onmessage = null;
      capture.port.postMessage("stop");
      source.disconnect();
    });
  }
}

/** A browser names its devices only once the user has allowed the microphone. */
async function findDevices() {
  const all = (await navigator.mediaDevices?.enumerateDevices()) ?? [];
  const hasOutputs = "setSinkId" in AudioContext.prototype;
  return all
    .filter(({ kind }) => kind === "audioinput" || (kind === "audiooutput" && hasOutputs))
    .filter(({ deviceId, label }) => label && deviceId !== "default")
    .map(({ kind, deviceId, label }) => ({ kind: kind.replace("audio", ""), id: deviceId, name: label }));
}

/**
 * Gives the function to which the participant hands its own for events, and gets one for requests.
 * @param {(name: string) => Promise<Response>} download
 */
export const createAudio = (download) => (/** @type {Report} */ report) => {
  const engine = new Engine(download, report);
  const playback = new Playback(engine);
  const microphone = new Microphone(engine);
  /** @type {Record<string, (text: string, bytes: Uint8Array) => unknown>} */
  const requests = {
    mix: (_, command) => playback.mix(command),
    setOutput: (id) => engine.setOutput(id).catch(() => report("outputProblem", NOT_THERE)),
    startMicrophone: (id) => microphone.start(id),
    stopMicrophone: () => microphone.stop(),
    findDevices: async () => report("devices", JSON.stringify(await findDevices().catch(() => []))),
  };
  return (/** @type {string} */ kind, /** @type {string} */ text, /** @type {Uint8Array} */ bytes) =>
    requests[kind](text, bytes);
};
