// One job, live: its state, its output, and what it returned.

import {
  button,
  duration,
  el,
  fill,
  isPassing,
  pause,
  pill,
  problemLine,
  redraw,
  roughly,
  size,
  table,
} from "./dom.js";
import { terminal } from "./terminal.js";

const STATES = ["pending", "in_progress", "completed"];
const WAITING = {
  device: "Waiting for the device to connect.",
  link: "The device's link is down. The job goes on, and reports when the link is back.",
  slot: "Waiting for one of the device's job slots.",
  disk: "Waiting for room on the hub's disk.",
};

/** Call `step` until it returns "done" or `node` is discarded: at once, then less often while it finds no "news". */
export async function follow(app, node, problem, step) {
  for (let delay = 50; !app.closed && !node.discarded; await pause(delay)) {
    try {
      const found = await step();
      problem.textContent = "";
      if (found === "done") return;
      delay = found === "news" ? 100 : Math.min(1000, delay * 1.5);
    } catch (error) {
      problem.textContent = error.message;
      if (!isPassing(error)) return;
      delay = 2000;
    }
  }
}

export function cancelButton(app, label, jobIds) {
  const [note, problem] = [el("p.notice"), problemLine()];
  const cancel = () =>
    problem.during(async () => {
      const unreached = await app.call("cancel", { job_ids: jobIds });
      const names = unreached.slice(0, 5).join(", ") + (unreached.length > 5 ? " and others" : "");
      note.textContent = names && `${names} cannot be told now. The cancel is delivered when the link is back.`;
    });
  return [button(label, cancel, "danger", { hidden: true }), el("div", {}, note, problem)];
}

export function jobCard(app, jobId, { titled = true, typing = false, onEnd = () => {} } = {}) {
  const [title, state, notice, value, pictures] = [
    el("div.title", { title: `hub.job("${jobId}")` }),
    el("div.state"),
    el("p.notice"),
    el("div.value"),
    el("div.pictures"),
  ];
  const [stdout, stderr, problem] = [terminal("stdout"), terminal("stderr"), problemLine()];
  const [cancel, cancelNote] = cancelButton(app, "Cancel", [jobId]);
  const head = el("div.head", {}, titled && title, state, cancel);
  const keyboard = typing && inputLine(app, jobId);
  const node = el("section.job", {}, head, stdout, stderr, keyboard, value, pictures, notice, cancelNote, problem);
  let offset = 0;

  follow(app, node, problem, async () => {
    const view = await app.call("view_job", { job_id: jobId, offset, wait: offset ? 0 : 0.05 });
    const { job } = view;
    const [news, ended] = [view.offset > offset, Boolean(job.outcome)];
    offset = view.offset;
    redraw(title, job.device, () => [el("b", {}, job.device), el("span", {}, job.command)]);
    fill(
      state,
      steps(job),
      ended ? ending(job.outcome) : job.started_at && el("span", {}, roughly(app.now() - job.started_at)),
    );
    cancel.hidden = cancelNote.hidden = ended || app.readOnly;
    cancel.textContent = job.cancel_requested ? "Cancelling…" : "Cancel";
    stdout.add(view.stdout, ended);
    stderr.add(view.stderr, ended);
    if (view.data) fill(value, sheet(view.data));
    pictures.append(...view.attachments.map(attachment));
    notice.textContent = ended ? remark(job, stderr.textContent) : (WAITING[job.waiting] ?? "");
    if (!ended) return news && "news";
    if (keyboard) keyboard.remove();
    onEnd();
    return "done";
  });
  return node;
}

/** Its text is masked, since it is often a password; the job's terminal echoes what is not. */
function inputLine(app, jobId) {
  const problem = problemLine();
  const label = "Type a line for its terminal, then Enter";
  const input = el("input", { type: "password", autocomplete: "off", placeholder: label, "aria-label": label });
  input.onkeydown = (event) => {
    if (event.key !== "Enter") return;
    const bytes = Array.from(new TextEncoder().encode(`${input.value}\n`), (byte) => String.fromCharCode(byte));
    input.value = "";
    problem.during(() => app.call("send_input", { job_id: jobId, data: btoa(bytes.join("")) }));
  };
  return el("div.keyboard", {}, input, problem);
}

function steps({ state = "pending" }) {
  const step = (name) => el("li", { "aria-current": name === state ? "step" : undefined }, name);
  return el("ol.steps", {}, STATES.map(step));
}

function ending({ status, exit_code: code, duration: seconds }) {
  return [
    pill(status),
    code !== undefined && el("span.exit", {}, `exit code ${code}`),
    seconds !== undefined && el("span.duration", {}, duration(seconds)),
  ];
}

function remark({ outcome: { error = "", dropped_bytes: dropped } }, stderr) {
  const missing = dropped ? `${size(dropped)} of its output are missing.` : "";
  return [stderr.includes(error) ? "" : error, missing].filter(Boolean).join(" ");
}

function sheet({ kind, rows, columns, note }) {
  const content = kind === "text" ? el("div.stream", {}, el("pre", {}, rows.flat())) : table(columns, rows);
  content.dataset.kind = kind;
  return [rows.length && content, note && el("p.help", {}, note)];
}

function attachment({ media_type: type, size: bytes, picture, table: frame }) {
  if (frame) return el("div", {}, sheet(frame));
  if (!picture) return el("p.help", {}, `An attachment (${type}, ${size(bytes)}) is in the result's .attachments.`);
  const image = el("img", { src: `data:${type};base64,${picture}`, alt: "A picture from the device" });
  image.onclick = () => image.classList.toggle("whole");
  return el("div.scroll", {}, image);
}
