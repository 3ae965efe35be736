// Loads the WebAssembly, which does all the rest.

/** @param {string} id */
const element = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} sentence */
function showFailure(sentence) {
  element("status-text").textContent = sentence;
  element("progress").hidden = true;
  element("ways-out").hidden = false;
  element("status").hidden = false;
}

/**
 * Fetches one of the page's files, and waits while the server is busy.
 * @param {string} name
 */
async function download(name) {
  for (;;) {
    const response = await fetch(new URL(name, import.meta.url));
    if (response.status !== 503) {
      return response;
    }
    await new Promise((resolve) => setTimeout(resolve, 2000));
  }
}

/** @param {object[]} events */
async function start(events) {
  if (document.body.dataset.missing) {
    throw document.body.dataset.missing;
  }
  if (typeof WebAssembly !== "object") {
    throw "This browser has no WebAssembly. Turn it on, or try another browser.";
  }
  const [bindings, audio, module] = await Promise.all([
    import("./madake.js"),
    import("./audio.js"),
    WebAssembly.compileStreaming(download("madake_bg.wasm")),
  ]).catch((error) => {
    throw error instanceof WebAssembly.CompileError
      ? "This browser is too old for Madake. Update it, or try another."
      : "Madake could not be downloaded. Check your connection, and that the host is still there.";
  });
  await bindings.default({ module_or_path: module });
  const worker = new URL("worker.js", import.meta.url).href;
  return bindings.join(module, worker, events, showFailure, audio.createAudio(download));
}

// A page that joins again, perhaps at another participant's address, is handed its name in the link.
const fields = new URLSearchParams(location.hash.slice(1));
const [link] = location.href.split("&name=");
history.replaceState(null, "", link);

// No server sees the part of the link after the #, so only the page can fill these in.
for (const anchor of document.querySelectorAll("a.open")) {
  anchor.setAttribute("href", `madake:${link}`);
}
element("link").textContent = link.replaceAll("'", "%27");

// The WebAssembly keeps these two current. The link changes if the page moves to another gateway.
const rejoining = Object.assign(document.body.dataset, { link, name: fields.get("name") ?? "" });
element("reload").onclick = () => {
  const url = new URL(rejoining.link);
  url.hash += `&name=${encodeURIComponent(rejoining.name)}`;
  location.replace(url);
};
window.onhashchange = () => location.reload();

/** @type {Promise<never>} */
const crash = new Promise((_, reject) => {
  /** @param {unknown} error */
  const check = (error) => {
    if (error instanceof WebAssembly.RuntimeError || error instanceof RangeError) {
      reject("Madake has stopped, perhaps because the session is too large for this device.");
    }
  };
  window.addEventListener("error", (event) => check(event.error));
  window.addEventListener("unhandledrejection", (event) => check(event.reason));
});

/** @type {object[]} */
const events = [];
const control = start(events);
for (const outcome of [control, crash]) {
  outcome.catch((error) => showFailure(String(error)));
}
Object.assign(window, {
  madake: {
    events,
    /** @param {object} command */
    do: (command) => Promise.race([crash, control.then((it) => it.run(JSON.stringify(command ?? null)))]),
  },
});
