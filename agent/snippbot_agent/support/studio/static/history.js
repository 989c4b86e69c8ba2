// Past jobs, a page at a time, each with its result and "Run again".

import { button, discard, duration, el, fill, keyedRows, pill, problemLine, redraw } from "./dom.js";
import { jobCard } from "./job.js";

const PAGE = 25;

export function historyPane(app, repeat) {
  const onlyChosen = el("input", { type: "checkbox", onchange: () => turnTo([]) });
  const [list, footer, problem, refused] = [el("div.history"), el("div.actions"), problemLine(), problemLine()];
  const showRows = keyedRows(list, historyRow);
  let [pages, loads] = [[], 0]; // the `before` of each page after the first

  function turnTo(wanted) {
    pages = wanted;
    load();
  }

  const load = () =>
    problem.during(async () => {
      const turn = ++loads;
      const target = (onlyChosen.checked && [...app.chosen.keys()].join(",")) || undefined;
      const { columns, next } = await app.call("history", { target, limit: PAGE, before: pages.at(-1) });
      if (turn !== loads) return;
      const jobAt = (index) =>
        Object.fromEntries(Object.entries(columns).map(([name, values]) => [name, values[index]]));
      showRows(columns.id.map((_, index) => jobAt(index)));
      redraw(footer, [pages, next, columns.id.length], () => [
        !columns.id.length && el("p.empty", {}, "No jobs yet."),
        pages.length && button("Newer", () => turnTo(pages.slice(0, -1))),
        next !== null && button("Older", () => turnTo([...pages, next])),
      ]);
    });

  function historyRow(id) {
    const again = (run) => (event) => {
      event.preventDefault(); // not a click on the row
      refused.during(async () => repeat(await app.call("find_jobs", { key: id }), run));
    };
    const [summary, opened] = [el("summary"), el("div")];
    const row = el("details.row", {}, summary, opened);
    let job;
    row.ontoggle = () => {
      [...opened.children].forEach(discard);
      if (!row.open) return;
      const facts = [job.user && `by ${job.user}`, job.label && `label ${job.label}`, `id ${id}`]
        .filter(Boolean)
        .join(" · ");
      fill(
        opened,
        el("pre.sent", {}, job.summary),
        jobCard(app, id, { titled: false }),
        el("p.help", {}, facts, " ", !app.readOnly && button("Edit a copy", again(false), "link")),
      );
    };
    row.show = (fresh) =>
      redraw(summary, (job = fresh), () => [
        el("time.help", { title: new Date(job.created_at * 1000).toLocaleString() }, when(job.created_at)),
        el("b", {}, job.device),
        pill(job.status ?? job.state),
        el("code", {}, el("span.help", {}, job.command), ` ${job.summary ?? ""}`),
        el("span.help", {}, job.duration !== null && duration(job.duration)),
        !app.readOnly && button("Run again", again(true), "link"),
      ]);
    return row;
  }

  const filter = !app.options.device && el("label.help", {}, onlyChosen, " Only the selected devices");
  return { node: el("div", {}, filter, refused, problem, list, footer), load };
}

function when(seconds) {
  const time = new Date(seconds * 1000);
  const today = time.toDateString() === new Date().toDateString();
  return today
    ? time.toLocaleTimeString([], { hourCycle: "h23" })
    : time.toLocaleDateString([], { month: "short", day: "numeric" });
}
