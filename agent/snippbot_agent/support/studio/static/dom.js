// Building blocks. Nothing here parses HTML, so whatever a device says stays text.

/** el("button.primary", { onclick }, "Send"). Names with a hyphen are attributes, and the rest properties. */
export function el(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  for (const [name, value] of Object.entries(properties)) {
    if (value === undefined) continue;
    if (name.includes("-") || name === "role") node.setAttribute(name, value);
    else node[name] = value;
  }
  return fill(node, ...children);
}

/** Replace a node's children, leaving out those that are empty or false. */
export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return node;
}

/** Redraw only if `state` has changed, so that a poll disturbs neither focus nor selected text. */
export function redraw(node, state, draw) {
  const drawn = JSON.stringify(state);
  if (node.drawn !== drawn) fill(node, draw());
  node.drawn = drawn;
}

/**
 * A function that keeps `parent`'s children in step with a list of items that have ids. A row is made once, by
 * `makeRow(id)`, and then only told `show(item)`, so that it keeps its focus and stays open.
 */
export function keyedRows(parent, makeRow) {
  const rows = new Map();
  return (items) => {
    const wanted = new Set(items.map((item) => item.id));
    for (const [id, row] of rows) if (!wanted.has(id) && rows.delete(id)) discard(row);
    items.forEach((item, index) => {
      const row = rows.get(item.id) ?? rows.set(item.id, makeRow(item.id)).get(item.id);
      row.show(item);
      if (parent.children[index] !== row) parent.insertBefore(row, parent.children[index] ?? null);
    });
  };
}

/** Remove `node`, and stop following the jobs in it. */
export function discard(node) {
  for (const each of [node, ...node.querySelectorAll(".job")]) each.discarded = true;
  node.remove();
}

export const button = (label, onclick, kind = "plain", properties = {}) =>
  el(`button.${kind}`, { type: "button", onclick, ...properties }, label);

export const failure = (kind, message) => Object.assign(new Error(message), { kind });

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Whether asking again may help. */
export const isPassing = (error) => ["LinkClosed", "HubUnavailable"].includes(error.kind);

/** A place for an error, and `during(work)`, which shows there what goes wrong in `work`. */
export function problemLine() {
  const node = el("p.problem", { role: "alert" });
  node.during = async (work) => {
    try {
      await work();
      node.textContent = "";
    } catch (error) {
      node.textContent = error.message;
    }
  };
  return node;
}

/** Text with a Copy button. */
export function copyable(text = "") {
  const code = el("code", {}, text);
  const copy = button("Copy", async () => {
    try {
      await navigator.clipboard.writeText(code.textContent);
      copy.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(code); // a page on plain HTTP has no clipboard
      copy.textContent = "Press Ctrl+C";
    }
    await pause(2000);
    copy.textContent = "Copy";
  });
  return el("div.copyable", {}, el("pre", {}, code), copy);
}

/** Help text, with what stands between backticks set as code. */
export const prose = (text) => text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? el("code", {}, part) : part));

export function table(columns, rows) {
  const head =
    columns.length &&
    el(
      "thead",
      {},
      el(
        "tr",
        {},
        columns.map((name) => el("th", {}, name)),
      ),
    );
  const body = rows.map((cells) =>
    el(
      "tr",
      {},
      cells.map((cell) => el("td", { title: cell.length > 40 ? cell : undefined }, cell)),
    ),
  );
  return el("div.scroll", {}, el("table", {}, head, el("tbody", {}, body)));
}

export const pill = (stage, text = stage) => el("span.pill", { "data-stage": stage }, text);

export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 60) return `${seconds.toFixed(seconds < 10 ? 2 : 1)} s`;
  return seconds < 3600 ? `${Math.floor(seconds / 60)} min ${Math.floor(seconds % 60)} s` : roughly(seconds);
}

export function roughly(seconds) {
  const units = [
    [86400, "days"],
    [3600, "h"],
    [60, "min"],
  ];
  const [size, unit] = units.find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.round(Math.max(0, seconds) / size)} ${unit}`;
}

export function size(bytes) {
  const [unit, name] =
    [
      [1e9, "GB"],
      [1e6, "MB"],
      [1e3, "kB"],
    ].find(([unit]) => bytes >= unit) ?? [];
  return unit ? `${(bytes / unit).toFixed(1)} ${name}` : count(bytes, "byte");
}
