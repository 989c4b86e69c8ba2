// Put before console.js and screen.js. All that comes from a device is set as text.

const STATES = {
  connecting: "Connecting",
  live: "Live",
  away: "Reconnecting",
  closed: "Not open",
  paused: "Paused",
  stopped: "Stopped",
};

function add(parent, tag, className = "", properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), { className }, properties));
}

// Builds the frame of a view and tells the kernel while it is shown. `watch` calls back now and at each change.
function liveView(model, el) {
  const root = add(el, "div", "snb-live");
  root.dataset.lmSuppressShortcuts = "true"; // keys pressed here are not the notebook's
  add(root, "style").textContent = `.${model.get("_still_class")} { display: none }`;
  const bar = add(root, "div", "snb-live-bar");
  const title = add(bar, "span", "snb-live-title");
  const state = add(bar, "span", "snb-live-state", { role: "status" });
  const toggle = add(bar, "button", "", { type: "button" });
  const note = add(root, "div", "snb-live-note", { role: "alert" });

  const listeners = [];
  function watch(name, show) {
    const listener = () => show(model.get(name));
    listeners.push([`change:${name}`, listener]);
    model.on(`change:${name}`, listener);
    listener();
  }
  const halted = () => ["paused", "stopped"].includes(model.get("state"));
  watch("title", (text) => (title.textContent = text));
  watch("note", (text) => (note.textContent = text));
  watch("state", (name) => {
    root.dataset.state = name;
    state.textContent = STATES[name];
    toggle.textContent = halted() ? "Resume" : "Pause";
  });
  toggle.onclick = () => model.send(halted() ? { resume: true } : { pause: true });

  const viewer = Math.random().toString(36);
  const report = () => model.send(document.hidden ? { gone: viewer } : { showing: viewer });
  const timer = setInterval(() => document.hidden || report(), model.get("_report_every_ms"));
  document.addEventListener("visibilitychange", report);
  report();

  function remove() {
    clearInterval(timer);
    document.removeEventListener("visibilitychange", report);
    for (const [event, listener] of listeners) model.off(event, listener);
    root.remove();
    try {
      model.send({ gone: viewer });
    } catch {
      // The widget was closed from Python.
    }
  }
  return { root, watch, remove };
}
