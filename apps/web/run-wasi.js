// `node run-wasi.js PROGRAM ARGUMENT…` runs a test program that was built for WASI.

import { readFileSync } from "node:fs";
import process from "node:process";
import { WASI } from "node:wasi";

const args = process.argv.slice(2);
const wasi = new WASI({ version: "preview1", args, preopens: { ".": "." } });
const program = new WebAssembly.Module(readFileSync(args[0]));
const imports = wasi.getImportObject();
// The crates also import what a page or the sandbox would give them, which no such test may call.
for (const { module, name } of WebAssembly.Module.imports(program)) {
  imports[module] ??= {};
  imports[module][name] ??= () => {
    throw new Error(`the test has called ${module}.${name}`);
  };
}
process.exitCode = wasi.start(new WebAssembly.Instance(program, imports));
