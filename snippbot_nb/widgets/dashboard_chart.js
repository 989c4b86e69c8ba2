// One chart of the dashboard. Put after uPlot, and before dashboard.js.

const MOST_TIP_ROWS = 8;
const DAY_S = 86400;
const TICKS_S = [1, 2, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 7200, 21600, 43200, DAY_S, 2 * DAY_S, 7 * DAY_S, 30 * DAY_S, 90 * DAY_S, 365 * DAY_S];

function amount(value, unit) {
  const rounded = (number, digits) => Number(number.toPrecision(digits));
  if (unit.startsWith("B")) {
    const power = Math.max(0, Math.min(4, Math.floor(Math.log10(Math.abs(value)) / 3)));
    return `${rounded(value / 1000 ** power, 3)} ${["", "k", "M", "G", "T"][power]}${unit}`;
  }
  if (unit === "s" && value >= 2 * DAY_S) return `${rounded(value / DAY_S, 3)} d`;
  if (unit === "s" && value >= 3600) return `${rounded(value / 3600, 3)} h`;
  // A tracked figure has no unit, and its last digits may be all that changes.
  return unit ? `${rounded(value, 3)}${unit === "%" ? "" : " "}${unit}` : String(rounded(value, 7));
}

function median(numbers) {
  return numbers.sort((a, b) => a - b)[numbers.length >> 1] ?? 0;
}

// uPlot draws across `undefined`, and breaks the line at `null`. A silence is a gap when it is far longer than the
// spacing on both sides of it, so a device that beats seldom, or changes its rate, still has a line.
function withGaps(values) {
  const line = new Array(values.length).fill(undefined);
  const slots = [];
  values.forEach((value, slot) => {
    if (!Number.isNaN(value)) line[slots[slots.push(slot) - 1]] = value;
  });
  const spacing = slots.slice(1).map((slot, index) => slot - slots[index]);
  spacing.forEach((length, index) => {
    if (length < 4 || length <= 1.5 * Math.min(spacing[index - 1] ?? 0, spacing[index + 1] ?? 0)) return;
    const usual = Math.max(median(spacing.slice(Math.max(0, index - 5), index)), median(spacing.slice(index + 1, index + 6)));
    if (usual && length > 2.5 * usual) line.fill(null, slots[index] + 1, slots[index + 1]);
  });
  return line;
}

// The indices of the points that no line reaches.
function lonePoints(line) {
  const known = [...line.keys()].filter((index) => line[index] !== undefined);
  return known.filter((index, n) => line[index] !== null && line[known[n - 1]] == null && line[known[n + 1]] == null);
}

function clockLabels(chart, times, axis, space, increment) {
  const formats = [[DAY_S, "{MMM} {D}"], [6 * 3600, "{WWW} {HH}:{mm}"], [60, "{HH}:{mm}"], [0, "{HH}:{mm}:{ss}"]];
  const [, format] = formats.find(([least]) => increment >= least);
  return times.map((time) => uPlot.fmtDate(format)(new Date(time * 1000)));
}

// `board` has the devices, which of them are shown, and the range of time; all charts share it.
function chartOf(parent, figure, board) {
  const card = add(parent, "figure", "snb-chart");
  card.dataset.figure = figure.name;
  const caption = add(card, "figcaption");
  add(caption, "span", "snb-chart-title", { textContent: figure.title, title: figure.name });
  const latest = add(caption, "span", "snb-chart-latest");
  const holder = add(card, "div", "snb-chart-plot");
  const tip = add(card, "div", "snb-chart-tip", { hidden: true });
  const themed = (name, fallback) => () => getComputedStyle(card).getPropertyValue(name).trim() || fallback;
  const axis = {
    stroke: themed("--jp-ui-font-color2", "#777"),
    font: `11px ${themed("--jp-ui-font-family", "sans-serif")()}`,
    ticks: { show: false },
    grid: { stroke: "rgba(128, 128, 128, 0.16)", width: 1 },
  };
  const crowded = board.devices.length > 10;
  const series = board.devices.map((device, place) => ({
    stroke: device.colour,
    width: crowded ? 1 : 1.75,
    show: board.shows(place),
    points: { show: false, size: 4, fill: device.colour, filter: (chart, index) => lonePoints(chart.data[index]) },
  }));
  const valueRange = (chart, low, high) => {
    if (figure.unit === "%") return [0, 100];
    if (low == null) return [0, 1];
    const fromZero = figure.unit !== "°C" && figure.name !== figure.title;
    return fromZero ? [0, high * 1.1 || 1] : uPlot.rangeNum(low, high, 0.1, true);
  };
  const widest = (chart, labels) => 18 + 6.8 * Math.max(6, ...(labels ?? []).map((label) => label.length));
  let hovered = false;

  const plot = new uPlot(
    {
      width: holder.clientWidth || 400,
      height: 170,
      padding: [8, 14, 0, 0],
      pxAlign: 0,
      legend: { show: false },
      focus: { alpha: 0.15 },
      cursor: {
        y: false,
        points: { show: false },
        sync: { key: board.key },
        drag: { setScale: false },
        bind: { dblclick: () => () => board.zoom(null) },
      },
      scales: { x: { range: () => board.range() }, y: { range: valueRange } },
      axes: [
        { ...axis, size: 26, space: 62, incrs: TICKS_S, values: clockLabels, grid: { show: false } },
        { ...axis, size: widest, space: 28, values: (chart, ticks) => ticks.map((tick) => amount(tick, figure.unit)) },
      ],
      series: [{}, ...series],
      hooks: { setCursor: [showTip], setSelect: [zoomToSelection] },
    },
    [[], ...series.map(() => [])],
    holder,
  );
  plot.over.addEventListener("mouseenter", () => (hovered = true));
  plot.over.addEventListener("mouseleave", () => ([hovered, tip.hidden] = [false, true]));
  const resizes = new ResizeObserver(() => holder.clientWidth && plot.setSize({ width: holder.clientWidth, height: 170 }));
  resizes.observe(holder);

  function zoomToSelection(chart) {
    const { left, width } = chart.select;
    if (width > 4) board.zoom([chart.posToVal(left, "x"), chart.posToVal(left + width, "x")]);
    chart.setSelect({ left: 0, width: 0 }, false);
  }

  // The value of each shown device nearest to a slot, highest first.
  function valuesNear(slot, reach) {
    const rows = [];
    board.devices.forEach((device, place) => {
      const line = plot.data[place + 1];
      for (let away = 0; away <= reach && board.shows(place); away++) {
        const value = line[slot - away] ?? line[slot + away];
        if (value != null) return void rows.push({ ...device, value });
      }
    });
    return rows.sort((a, b) => b.value - a.value);
  }

  function showTip(chart) {
    const { idx, left, top } = chart.cursor;
    let rows = hovered && idx != null ? valuesNear(idx, Math.max(2, 8 / board.step)) : [];
    if ((tip.hidden = !rows.length)) return;
    const [count, pointed] = [rows.length, chart.posToVal(top, "y")];
    const nearest = [...rows].sort((a, b) => Math.abs(a.value - pointed) - Math.abs(b.value - pointed)).slice(0, MOST_TIP_ROWS);
    rows = rows.filter((row) => nearest.includes(row));
    tip.replaceChildren();
    add(tip, "div", "snb-chart-when", { textContent: uPlot.fmtDate("{MMM} {D}, {HH}:{mm}:{ss}")(new Date(chart.data[0][idx] * 1000)) });
    for (const row of rows) {
      const line = add(tip, "div", row === nearest[0] ? "snb-chart-nearest" : "");
      add(line, "i", "snb-dot").style.color = row.colour;
      add(line, "span", "", { textContent: row.name });
      add(line, "span", "", { textContent: amount(row.value, figure.unit) });
    }
    if (count > rows.length) add(tip, "div", "snb-chart-when", { textContent: `and ${count - rows.length} more` });
    const x = left + chart.over.offsetLeft + holder.offsetLeft;
    tip.style.left = `${Math.max(0, x > card.clientWidth / 2 ? x - tip.offsetWidth - 12 : x + 12)}px`;
  }

  return {
    draw(times, lines) {
      plot.setData([times, ...lines.map(withGaps)]);
      const [highest, other] = valuesNear(times.length - 1, Math.max(2, 45 / board.step));
      latest.textContent = highest ? `${other ? "highest: " : ""}${highest.name}  ${amount(highest.value, figure.unit)}` : "nothing recent";
      card.dataset.points = lines.reduce((sum, line) => line.reduce((count, value) => count + !Number.isNaN(value), sum), 0);
    },
    showChosen() {
      plot.batch(() => board.devices.forEach((device, place) => plot.setSeries(place + 1, { show: board.shows(place) })));
    },
    highlight: (place) => plot.setSeries(place == null ? null : place + 1, { focus: true }),
    remove() {
      resizes.disconnect();
      plot.destroy();
      card.remove();
    },
  };
}
