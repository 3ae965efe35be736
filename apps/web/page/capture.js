// An audio worklet that passes the microphone's samples to the page, 20 ms at a time.

const { AudioWorkletProcessor, registerProcessor } = /** @type {any} */ (globalThis);
const FRAME_SAMPLES = 960;

class Capture extends AudioWorkletProcessor {
  frame = new Float32Array(FRAME_SAMPLES);
  length = 0;
  isStopped = false;

  constructor() {
    super();
    this.port.onmessage = () => (this.isStopped = true);
  }

  /** @param {Float32Array[][]} inputs */
  process([[samples = new Float32Array()]]) {
    for (const sample of samples) {
      this.frame[this.length++] = sample;
      if (this.length === FRAME_SAMPLES) {
        this.port.postMessage(this.frame);
        this.length = 0;
      }
    }
    return !this.isStopped;
  }
}

registerProcessor("capture", Capture);
