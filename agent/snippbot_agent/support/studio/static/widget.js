// The backend of the notebook widget: each call is a message to the kernel, which passes it to the hub.

// A widget is given one module, so the others come as text, and their imports are pointed at blobs.
async function load(sources, main) {
  const urls = new Map();
  const urlOf = (name) => {
    if (!urls.has(name)) {
      const linked = sources[name].replace(/ from "\.\/(\w+\.js)";$/gm, (_, other) => ` from "${urlOf(other)}";`);
      urls.set(name, URL.createObjectURL(new Blob([linked], { type: "text/javascript" })));
    }
    return urls.get(name);
  };
  try {
    return await import(urlOf(main));
  } finally {
    urls.forEach((url) => URL.revokeObjectURL(url));
  }
}

async function render({ model, el }) {
  const { mount } = await load(model.get("_modules"), "app.js");
  const waiting = new Map();
  const view = Math.random().toString(36).slice(2); // every view of the widget hears every reply
  let count = 0;

  function onReply({ id, error, kind }, buffers) {
    const { resolve, reject } = waiting.get(id) ?? {};
    if (!waiting.delete(id)) return;
    if (kind) reject(Object.assign(new Error(error), { kind }));
    else resolve(JSON.parse(new TextDecoder().decode(buffers[0])));
  }
  model.on("msg:custom", onReply);

  const backend = {
    call: (type, payload) =>
      new Promise((resolve, reject) => {
        const id = `${view}-${count++}`;
        waiting.set(id, { resolve, reject });
        model.send({ id, call: JSON.stringify({ type, payload }) });
      }),
    keep: (jobIds, sent) => model.send({ keep: jobIds, of: sent }),
    slow: "Waiting for the kernel. If a cell is running, the panel goes on after it; after a restart, run this cell again.",
  };
  const unmount = mount(el, backend, model.get("_options"));
  return () => {
    unmount();
    model.off("msg:custom", onReply);
  };
}

export default { render };
