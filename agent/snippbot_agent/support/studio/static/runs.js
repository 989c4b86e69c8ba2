// What was sent from this panel, newest first: the latest job or command to many devices, and any that still run.

import { button, count, discard, duration, el, keyedRows, pill, problemLine, redraw } from "./dom.js";
import { cancelButton, follow, jobCard } from "./job.js";

const OPEN_AT_FIRST = 3;
const SAVED_JOBS = 5;
const STAGES = ["success", "error", "timeout", "cancelled", "undelivered", "lost", "in_progress", "pending"];

export function runList(app) {
  const node = el("div.runs");

  function add(records, { typing }) {
    const ids = records.map((record) => record.id);
    const onEnd = () => {
      card.finished = true;
      app.keep?.(ids.slice(0, SAVED_JOBS), ids.length);
    };
    const card =
      ids.length === 1
        ? jobCard(app, ids[0], { onEnd, typing })
        : fleetCard(app, records[0].command, ids, { onEnd, typing });
    [...node.children].filter((each) => each.finished).forEach(discard);
    node.prepend(card);
  }
  return { node, add };
}

/** Counts for all the jobs, and rows for a few: failures first, or those of the count that was clicked. */
function fleetCard(app, command, ids, { onEnd, typing }) {
  const [counts, bar, list, more, problem] = [el("div.state"), el("div.bar"), el("div"), el("p.help"), problemLine()];
  const [cancel, cancelNote] = cancelButton(app, "Cancel all", ids);
  const title = el("div.title", {}, el("b", {}, count(ids.length, "device")), el("span", {}, command));
  const node = el(
    "section.job.fleet",
    {},
    el("div.head", {}, title, counts, cancel),
    bar,
    list,
    more,
    cancelNote,
    problem,
  );
  const showRows = keyedRows(list, (id) => fleetRow(app, id, { open: ids.length <= OPEN_AT_FIRST, typing }));
  let only;

  async function refresh() {
    const asked = only;
    const view = await app.call("view_fleet", { job_id: ids[0], only });
    const stages = STAGES.filter((stage) => view.counts[stage]);
    const before = counts.drawn;
    redraw(counts, [view.counts, only], () => stages.map((stage) => filter(stage, view.counts[stage])));
    redraw(bar, view.counts, () => stages.map((stage) => share(stage, view.counts[stage])));
    if (asked === only) showRows(view.rows);
    const total = only ? (view.counts[only] ?? 0) : ids.length;
    more.textContent =
      total > view.rows.length
        ? `These are ${view.rows.length} of ${count(total, "job")}. Click a count to see its jobs.`
        : "";
    const ended = !view.counts.pending && !view.counts.in_progress;
    cancel.hidden = cancelNote.hidden = ended;
    return ended ? "done" : before !== counts.drawn && ids.length < 1000 && "news";
  }

  function filter(stage, number) {
    const toggle = () => {
      only = only === stage ? undefined : stage;
      problem.during(refresh);
    };
    return button(`${number.toLocaleString("en")} ${stage}`, toggle, "pill", {
      "data-stage": stage,
      "aria-pressed": only === stage,
    });
  }

  follow(app, node, problem, async () => {
    const found = await refresh();
    if (found === "done") onEnd();
    return found;
  });
  return node;
}

function share(stage, number) {
  const node = el("span", { "data-stage": stage });
  node.style.flexGrow = number;
  return node;
}

function fleetRow(app, jobId, { open, typing }) {
  const summary = el("summary");
  const row = el("details.row", { open }, summary);
  row.ontoggle = () => {
    row.querySelectorAll(".job").forEach(discard);
    if (row.open) row.append(jobCard(app, jobId, { titled: false, typing }));
  };
  row.show = (job) =>
    redraw(summary, job, () => [
      el("b", {}, job.device),
      pill(job.stage),
      el("code", {}, job.last_line),
      el(
        "span.help",
        {},
        [job.exit_code !== null && `exit code ${job.exit_code}`, job.duration !== null && duration(job.duration)]
          .filter(Boolean)
          .join(" · "),
      ),
    ]);
  return row;
}
