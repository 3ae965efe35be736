// Reads models. If a parser panics or runs out of memory, only this worker dies.

import instantiate, { read_model } from "./madake.js";

/** @param {MessageEvent<[WebAssembly.Module, Uint8Array]>} event */
self.onmessage = async ({ data: [module, request] }) => {
  try {
    await instantiate({ module_or_path: module });
    const response = read_model(request);
    self.postMessage(response, { transfer: [response.buffer] });
  } catch {
    self.postMessage(null);
  }
};
