// Reads models and scans. If a parser panics or runs out of memory, only this worker dies.

import instantiate, { read_model } from "./madake.js";

/**
 * @param {WebAssembly.Module} module
 * @param {Uint8Array} request
 */
async function readModel(module, request) {
  await instantiate({ module_or_path: module });
  return read_model(request);
}

/** @param {Uint8Array} request */
async function readScan(request) {
  let reader;
  try {
    reader = await import("./scans.js");
    await reader.default({ module_or_path: new URL("scans_bg.wasm", import.meta.url) });
  } catch {
    throw "the reader of scans could not be downloaded; try again, or reload the page";
  }
  return reader.read_scan(request);
}

/** @param {MessageEvent<[WebAssembly.Module | null, Uint8Array]>} event */
self.onmessage = async ({ data: [module, request] }) => {
  try {
    const response = await (module ? readModel(module, request) : readScan(request));
    self.postMessage(response, { transfer: [response.buffer] });
  } catch (error) {
    self.postMessage(typeof error === "string" ? error : null);
  }
};
