// The device list. The server searches it and sends one page, so its size does not matter here.

import { button, count, el, keyedRows, problemLine, redraw, roughly } from "./dom.js";

const PAGE = 50;
const METERS = { cpu_percent: "CPU", memory_percent: "Mem", disk_percent: "Disk" };

export function deviceList(app) {
  const search = el("input", {
    type: "search",
    placeholder: "Name, tag:lab, offline…",
    maxLength: 256,
    "aria-label": "Search devices",
    oninput: () => turnTo(0),
  });
  const [list, footer, problem] = [el("ul"), el("div.footer"), problemLine()];
  const showRows = keyedRows(list, (id) => deviceRow(app, id));
  let [start, page] = [0, undefined];

  function turnTo(first) {
    start = first;
    app.refresh();
  }

  /** Choose every match. Where the query is also a target in Python, the equivalent code uses it. */
  const chooseAll = () =>
    problem.during(async () => {
      const query = search.value.trim();
      const { names } = await app.call("browse_devices", { query, limit: 0, with_names: true });
      await app.choose(
        Object.entries(names),
        /^(tag:[\w.-]+|[\w.-]*\*[\w.*-]*|)$/.test(query) ? query || "all" : undefined,
      );
    });

  function show(fresh = page) {
    page = fresh;
    if (start && !page.devices.length) return turnTo(0);
    showRows(page.devices);
    const { matching, paired } = page;
    redraw(footer, [start, matching, paired, app.chosen.size], () => [
      !matching && el("span", {}, paired ? "No device matches." : "No device is paired yet."),
      matching > 1 && button(`Select all ${matching.toLocaleString("en")}`, chooseAll, "link"),
      app.chosen.size > 1 && button(`Clear ${app.chosen.size.toLocaleString("en")}`, () => app.choose([]), "link"),
      matching > PAGE &&
        el(
          "span.pages",
          {},
          button("‹", () => turnTo(start - PAGE), "plain", { disabled: !start, "aria-label": "Previous page" }),
          `${start + 1}–${Math.min(matching, start + PAGE)}`,
          button("›", () => turnTo(start + PAGE), "plain", {
            disabled: start + PAGE >= matching,
            "aria-label": "Next page",
          }),
        ),
    ]);
  }

  return {
    node: el("aside.devices", {}, search, list, footer, problem),
    question: () => ({ query: search.value, start, limit: PAGE }),
    show,
  };
}

function deviceRow(app, id) {
  let name;
  const toggle = () =>
    app.choose(box.checked ? [...app.chosen, [id, name]] : [...app.chosen].filter(([each]) => each !== id));
  const box = el("input", { type: "checkbox", onchange: toggle });
  const body = button("", () => app.choose([[id, name]]), "device");
  const row = el("li", {}, box, body);

  row.show = (device) => {
    name = device.name;
    box.checked = app.chosen.has(id);
    box.setAttribute("aria-label", `Select ${name}`);
    row.classList.toggle("chosen", box.checked);
    const state = device.blocked ? "blocked" : device.conflict ? "conflict" : device.online ? "online" : "offline";
    const seen = device.last_seen ? `seen ${roughly(app.now() - device.last_seen)} ago` : "never connected";
    const figures = device.online ? Object.keys(METERS).map((figure) => device.figures[figure]) : [];
    const status = state === "online" ? device.open_jobs && count(device.open_jobs, "job") : state;
    redraw(body, [name, status, device.tags, device.online || seen, figures], () => [
      el(
        "span.line",
        { title: device.conflict },
        el("span.dot", { "data-state": state, role: "img", "aria-label": state }),
        el("b", {}, name),
        status && el("span.help", {}, status),
      ),
      device.tags.length &&
        el(
          "span.line.tags",
          {},
          device.tags.map((tag) => el("span.tag", {}, tag)),
        ),
      el(
        "span.line.help",
        {},
        device.online ? Object.values(METERS).map((label, index) => meter(label, figures[index])) : seen,
      ),
    ]);
  };
  return row;
}

function meter(label, percent) {
  const known = typeof percent === "number";
  const level = el("span", { "data-high": known && percent >= 90 });
  level.style.width = `${known ? Math.max(0, Math.min(100, percent)) : 0}%`;
  return el("span.meter", {}, `${label} ${known ? `${Math.round(percent)}%` : "–"}`, el("span", {}, level));
}
