// The studio, over any backend.
//
// A backend has `call(type, payload)`, which makes one of the calls that protocol/studio.py allows and rejects with an
// Error that has a `kind`; `slow`, what to say while it does not answer; and perhaps `keep(jobIds, sent)`, told of results.
// Options: `title`; `device`, an id, for that device alone; `command`, for that form alone; `local`, when there is no hub.

import { commandPane } from "./command.js";
import { deviceList } from "./devices.js";
import { button, el, fill, pause, problemLine } from "./dom.js";
import { historyPane } from "./history.js";
import { managePane } from "./manage.js";
import { pairingPane } from "./pairing.js";

const REFRESH_MS = 3000;
const SLOW_MS = 4000;

/** Returns a function that removes it. */
export function mount(parent, backend, options) {
  let [page, clockOffset, shown, inView] = [undefined, undefined, "command", true];
  const app = {
    options,
    call: backend.call,
    keep: backend.keep,
    closed: false,
    readOnly: false,
    chosen: new Map(), // names by id
    selector: undefined, // a target that means just those, if there is a short one
    now: () => Date.now() / 1000 + clockOffset,
    anyChosenOffline: () => page?.devices.some((device) => app.chosen.has(device.id) && !device.online),
    choose,
    show,
    refresh,
  };
  const command = commandPane(app);
  const devices = !options.device && deviceList(app);
  const panes = {
    command,
    history: !options.command && historyPane(app, command.repeat),
    device: devices && managePane(app),
    pair: devices && pairingPane(app),
  };
  const labels = { command: "Command", history: "History", device: "Device", pair: "Pair a device" };
  const names = Object.keys(panes).filter((name) => panes[name]);
  const tabs = Object.fromEntries(
    names.map((name) => [name, button(labels[name], () => show(name), "tab", { role: "tab" })]),
  );
  const [summary, slow, problem] = [el("span.help"), el("p.notice", { role: "status" }), problemLine()];
  const header = el(
    "header",
    {},
    el("div.brand", {}, el("b", {}, options.title ?? "Devices"), summary),
    el("nav", { role: "tablist" }, Object.values(tabs)),
  );
  const root = el(
    "div.snb-studio",
    // Keys and right clicks in here are not for JupyterLab.
    { "data-lm-suppress-shortcuts": true, "data-jp-suppress-context-menu": true },
    !options.command && header,
    el("div.banners", {}, slow, problem),
    el(
      "div.columns",
      {},
      devices && devices.node,
      el(
        "div.main",
        {},
        names.map((name) => panes[name].node),
      ),
    ),
  );

  function show(name) {
    shown = name;
    for (const each of names) {
      panes[each].node.hidden = each !== name;
      tabs[each].setAttribute("aria-selected", each === name);
    }
    if (name !== "command") panes[name].load();
  }

  async function choose(entries, selector) {
    Object.assign(app, { chosen: new Map(entries), selector });
    if (devices) devices.show();
    if (["history", "device"].includes(shown)) panes[shown].load();
    await command.load();
  }

  /** One question at a time, so that none pile up behind a busy kernel. */
  let [asking, askAgain] = [false, false];
  async function refresh() {
    askAgain = true;
    if (asking) return;
    asking = true;
    while (askAgain && !app.closed) {
      askAgain = false;
      const timer = setTimeout(() => fill(slow, backend.slow), SLOW_MS);
      await problem.during(async () =>
        update(await app.call("browse_devices", devices ? devices.question() : { query: options.device })),
      );
      clearTimeout(timer);
      fill(slow);
    }
    asking = false;
  }

  function update(fresh) {
    const before = page;
    page = fresh;
    clockOffset = page.time - Date.now() / 1000;
    app.readOnly = page.read_only;
    if (tabs.pair) tabs.pair.hidden = app.readOnly;
    const online = `${page.online.toLocaleString("en")} of ${page.paired.toLocaleString("en")} online`;
    summary.textContent = options.local ? "runs here, with no hub" : online + (app.readOnly ? " · read-only" : "");
    const chosen = page.devices.filter((device) => app.chosen.has(device.id));
    for (const device of chosen) app.chosen.set(device.id, device.name);
    if (devices) devices.show(page);
    const offered = (device) => JSON.stringify([device?.online, device?.capabilities]);
    const earlier = (device) => before.devices.find((each) => each.id === device.id) ?? device;
    if (!before?.paired) {
      const first = page.devices.find((device) => device.online) ?? page.devices[0];
      choose(first ? [[first.id, first.name]] : []);
    } else if (chosen.some((device) => offered(device) !== offered(earlier(device)))) command.load();
    else command.showTarget();
  }

  async function keepFresh() {
    for (await refresh(); !app.closed;) {
      await pause(REFRESH_MS);
      if (!inView || document.hidden) continue;
      await refresh();
      if (shown === "history") await panes.history.load();
    }
  }

  const watcher = new IntersectionObserver((entries) => (inView = entries.at(-1).isIntersecting));
  show("command");
  parent.append(root);
  watcher.observe(root);
  keepFresh();
  return () => {
    app.closed = true;
    watcher.disconnect();
    root.remove();
  };
}
