// The dashboard's controls, legend and data. Names are set as text.

function spanName(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]].find(([size]) => seconds % size === 0) ?? [1, "s"];
  return `Last ${seconds / size} ${unit}`;
}

function render({ model, el }) {
  const { root, watch, remove } = liveView(model, el);
  root.classList.add("snb-dashboard");
  const bar = root.querySelector(".snb-live-bar");
  const unzoom = add(bar, "button", "", { type: "button", textContent: "Reset zoom", hidden: true });
  const windows = add(bar, "select", "", { ariaLabel: "How far back" });
  bar.querySelector("button").before(unzoom, windows);
  const choices = add(root, "div", "snb-figures", { role: "group", ariaLabel: "Figures" });
  const cards = add(root, "div", "snb-charts");
  const footer = add(root, "div", "snb-legend");
  const search = add(footer, "input", "", { type: "search", placeholder: "Filter devices", ariaLabel: "Filter devices", hidden: true });
  const names = add(footer, "div", "snb-names", { role: "group", ariaLabel: "Devices" });

  let grid = { figures: [], devices: [], slots: 0, step: 1 };
  let values = new Float64Array(); // by figure, device and slot
  let [lastSlot, zoomed, charts] = [0, null, []];
  const picked = new Set(); // the names of the devices to show; none means all
  const matches = (device) => device.name.toLowerCase().includes(search.value.trim().toLowerCase());
  const board = {
    key: Math.random().toString(36),
    shows: (place) => matches(grid.devices[place]) && (!picked.size || picked.has(grid.devices[place].name)),
    range: () => zoomed ?? [(lastSlot - grid.slots + 1) * grid.step, lastSlot * grid.step],
    zoom(range) {
      zoomed = range;
      unzoom.hidden = !range;
      draw();
    },
  };

  function draw() {
    const times = Array.from({ length: grid.slots }, (_, slot) => (lastSlot - grid.slots + 1 + slot) * grid.step);
    charts.forEach((chart, figure) => {
      const start = (place) => (figure * grid.devices.length + place) * grid.slots;
      chart.draw(times, grid.devices.map((_, place) => values.subarray(start(place), start(place + 1))));
    });
  }

  function rebuild(fresh) {
    if (fresh.step !== grid.step || fresh.slots !== grid.slots) [zoomed, unzoom.hidden] = [null, true];
    grid = fresh;
    Object.assign(board, { devices: grid.devices, step: grid.step });
    values = new Float64Array(grid.figures.length * grid.devices.length * grid.slots).fill(NaN);
    for (const name of picked) if (!grid.devices.some((device) => device.name === name)) picked.delete(name);
    for (const chart of charts) chart.remove();
    charts = grid.devices.length ? grid.figures.map((figure) => chartOf(cards, figure, board)) : [];
    cards.dataset.empty = grid.devices.length ? "Choose a figure above." : "No device is paired yet. Start with hub.pair().";
    search.hidden = grid.devices.length <= 10 && !search.value;
    names.replaceChildren();
    grid.devices.forEach((device, place) => {
      const button = add(names, "button", "", { type: "button" });
      add(button, "i", "snb-dot").style.color = device.colour;
      button.append(device.name);
      button.onclick = () => {
        if (!picked.delete(device.name)) picked.add(device.name);
        showChosen();
      };
      button.onmouseenter = () => board.shows(place) && charts.forEach((chart) => chart.highlight(place));
      button.onmouseleave = () => charts.forEach((chart) => chart.highlight(null));
    });
    showControls();
  }

  function showChosen() {
    for (const chart of charts) chart.showChosen();
    showControls();
    draw();
  }

  function showControls() {
    const layout = model.get("_layout_of_page");
    const charted = grid.figures.map((figure) => figure.name);
    choices.replaceChildren();
    for (const [name, title] of Object.entries(layout.offered ?? {})) {
      const on = charted.includes(name);
      const button = add(choices, "button", "", { type: "button", textContent: title, title: name, ariaPressed: on });
      button.onclick = () => model.send({ figures: on ? charted.filter((other) => other !== name) : [...charted, name] });
    }
    windows.replaceChildren(...(layout.windows ?? []).map((span) => new Option(spanName(span), span, false, span === layout.window)));
    grid.devices.forEach((device, place) => {
      const [button, offline] = [names.children[place], layout.offline.includes(device.name)];
      Object.assign(button, { hidden: !matches(device), ariaPressed: board.shows(place) });
      button.title = `${offline ? "Offline. " : ""}Click to pick the devices to show.`;
      button.classList.toggle("snb-offline", offline);
    });
  }

  function slide(shift) {
    const kept = shift >= 0 ? Math.max(0, grid.slots - shift) : 0;
    for (let start = 0; start < values.length; start += grid.slots) {
      values.copyWithin(start, start + grid.slots - kept, start + grid.slots).fill(NaN, start + kept, start + grid.slots);
    }
  }

  function receive(message, [points]) {
    if (message.grid) rebuild(message.grid);
    else if (grid.slots) slide(message.lastSlot - lastSlot);
    else return;
    lastSlot = message.lastSlot;
    for (let at = 0; at < (points?.byteLength ?? 0); at += 16) values[points.getFloat64(at, true)] = points.getFloat64(at + 8, true);
    draw();
  }

  unzoom.onclick = () => board.zoom(null);
  windows.onchange = () => model.send({ window: Number(windows.value) });
  search.oninput = showChosen;
  watch("_layout_of_page", showControls);
  model.on("msg:custom", receive);
  model.send({ blank: true });
  const themes = new MutationObserver(draw);
  themes.observe(document.body, { attributeFilter: ["data-jp-theme-name"] });

  return () => {
    themes.disconnect();
    model.off("msg:custom", receive);
    for (const chart of charts) chart.remove();
    remove();
  };
}

export default { render };
