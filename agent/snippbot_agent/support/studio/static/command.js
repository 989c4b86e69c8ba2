// The command pane: choose a command, fill in the form made from its contract, and send it.

import { button, copyable, count, el, failure, fill, isPassing, pause, problemLine, prose } from "./dom.js";
import { field } from "./fields.js";
import { Variable, pythonFor } from "./python.js";
import { runList } from "./runs.js";

const DEFAULT_TIMEOUT_S = 300;
const SEND_TRIES = 3;
const OPTIONAL_IN_VIEW = 3;

export function commandPane(app) {
  const chooser = el("select.command", { "aria-label": "Command", onchange: () => choose(chooser.value) });
  const [about, grid, problem] = [el("p.about"), el("div.arguments"), problemLine()];
  const options = {
    timeout: field("timeout", { type: "number", description: "Seconds. Empty: no limit." }),
    label: field("label", { type: "string", description: "A name to find it by." }),
    queue_for: field("queue_for", { type: "number", description: "Seconds to wait for an offline device." }),
  };
  const python = copyable();
  const pythonBox = el(
    "details.python",
    { ontoggle: showPython, hidden: Boolean(app.options.local) },
    el("summary", {}, "In Python"),
    python,
  );
  const sendButton = button("Send", send, "primary", { title: "Ctrl+Enter" });
  const runs = runList(app);
  const empty = el("p.empty", {}, "Loading…");
  const form = el(
    "div.form",
    { hidden: true, oninput: showPython, onchange: showPython, onkeydown: sendOnEnter },
    el("div.choice", {}, app.options.command ? el("b.command", {}, app.options.command) : chooser, about),
    grid,
    el(
      "div.send",
      {},
      sendButton,
      Object.values(options).map((option) => option.node),
    ),
    pythonBox,
  );
  const forms = new Map(); // by contract, so that what was typed survives a change of device or command
  let specs = new Map();
  let [spec, fields, wanted, loads, sending] = [undefined, [], app.options.command ?? "shell", 0, false];
  options.timeout.set(DEFAULT_TIMEOUT_S);
  options.timeout.input.placeholder = "no limit";
  options.timeout.node.dataset.unit = options.queue_for.node.dataset.unit = "s";

  const isOffered = (each) => !each.piped && each.name === (app.options.command ?? each.name);

  /** Offer the commands of the chosen devices. */
  async function load() {
    const [turn, target] = [++loads, [...app.chosen.keys()].join(",")];
    showTarget();
    await problem.during(async () => {
      const listed = target ? await app.call("list_commands", { target }) : [];
      if (turn !== loads) return;
      specs = new Map(listed.filter(isOffered).map((each) => [each.name, each]));
      fill(chooser, menuOf([...specs.values()]));
      form.hidden = !(empty.hidden = specs.size > 0);
      empty.textContent = whyEmpty(target);
      const fallback = [...specs.values()].find((each) => !each.unavailable) ?? [...specs.values()][0];
      if (specs.size) choose(specs.has(wanted) ? wanted : fallback.name);
    });
  }

  function whyEmpty(target) {
    if (app.options.command) return `The device no longer has ${app.options.command}.`;
    return target ? "A device's commands are listed once it has connected." : "Choose a device, or pair one.";
  }

  function choose(name) {
    spec = specs.get((chooser.value = wanted = name));
    const key = JSON.stringify([name, spec.parameters, spec.body]);
    if (!forms.has(key)) forms.set(key, fieldsOf(spec));
    if (fields !== forms.get(key)) fill(grid, layOut((fields = forms.get(key))));
    fill(about, prose(spec.description), spec.unavailable && el("span.problem", {}, spec.unavailable));
    problem.textContent = "";
    showTarget();
  }

  function showTarget() {
    const names = [...app.chosen.values()];
    sendButton.textContent = `Send to ${names.length === 1 ? names[0] : count(names.length, "device")}`;
    sendButton.disabled = sending || app.readOnly || !spec || Boolean(spec.unavailable);
    options.queue_for.node.hidden = !app.anyChosenOffline() && !options.queue_for.input.value;
    showPython();
  }

  const valuesOf = (some) =>
    Object.fromEntries(some.map((each) => [each.name, each.value()]).filter(([, value]) => value !== undefined));

  function showPython() {
    if (!pythonBox.open || !spec || !app.chosen.size) return;
    const code = python.querySelector("code");
    try {
      const args = valuesOf(fields);
      for (const { name, secret } of fields) if (secret && name in args) args[name] = new Variable(name);
      const given = { timeout: null, ...valuesOf(Object.values(options)) };
      if (given.timeout === DEFAULT_TIMEOUT_S) delete given.timeout;
      code.textContent = pythonFor({ names: [...app.chosen.values()], selector: app.selector }, spec.name, args, given);
    } catch (error) {
      code.textContent = `# ${error.message}`;
    }
  }

  function sendOnEnter(event) {
    const plainEnterSends = event.target.tagName === "INPUT";
    if (event.key !== "Enter" || event.isComposing || event.repeat) return;
    if (!(plainEnterSends || event.ctrlKey || event.metaKey || event.shiftKey)) return;
    event.preventDefault();
    send();
  }

  function isReady() {
    const wrong = [...fields, ...Object.values(options)].filter((each) => !each.check());
    for (const option of [options.timeout, options.queue_for]) {
      if (wrong.includes(option) || !(option.value() <= 0)) continue;
      option.complain("This must be more than 0.");
      wrong.push(option);
    }
    wrong[0]?.input.focus();
    return !wrong.length;
  }

  async function send() {
    if (sendButton.disabled || !isReady()) return;
    const { timeout, ...others } = valuesOf(Object.values(options));
    const jobs = Object.fromEntries([...app.chosen.keys()].map((deviceId) => [newId(), deviceId]));
    const timeout_ms = timeout && Math.max(1, Math.round(timeout * 1000));
    const request = { command: spec.name, args: valuesOf(fields), jobs, sent_at: app.now(), timeout_ms, ...others };
    sending = true;
    showTarget();
    await problem.during(async () => {
      try {
        runs.add(await submit(app, request), { typing: request.args.pty === true });
      } catch (error) {
        const [, name] = error.message.match(new RegExp(`\\b${request.command}\\.(\\w+)`)) ?? [];
        const blamed = error.kind === "InvalidInput" && fields.find((each) => each.name === name);
        if (!blamed) throw error;
        blamed.complain(error.message.replace(`${request.command}.`, ""));
        blamed.input.focus();
      }
    });
    sending = false;
    showTarget();
  }

  /** Fill in the form as an earlier job had it and, if `run` and nothing is missing, send it. */
  async function repeat({ jobs: [job], args, withheld, timeout_ms }, run) {
    await app.choose([[job.device_id, job.device]]);
    if (!specs.has(job.command)) throw failure("NotFound", `${job.device} has no form for ${job.command}.`);
    choose(job.command);
    const unknown = [...Object.keys(args), ...withheld].filter((name) => !fields.some((each) => each.name === name));
    for (const each of fields)
      each.set(Object.hasOwn(args, each.name) ? args[each.name] : undefined, withheld.includes(each.name));
    options.timeout.set(timeout_ms ? timeout_ms / 1000 : undefined);
    options.label.set(job.label ?? undefined);
    options.queue_for.set(undefined);
    app.show("command");
    showTarget();
    if (unknown.length)
      problem.textContent = `${job.command} no longer takes ${unknown.join(", ")}. Check the form, then send it.`;
    else if (hasRoundedNumber(args))
      problem.textContent = "A number in this job is too large for a browser. Send it from Python.";
    else if (run) await send();
  }

  return { node: el("div", {}, empty, form, problem, runs.node), load, showTarget, repeat };
}

function fieldsOf({ parameters: { properties = {}, required = [] }, body }) {
  const all = Object.entries(properties).map(([name, schema]) =>
    field(name, schema, { body: name === body, required: required.includes(name) }),
  );
  const isBox = (each) => each.input.type === "checkbox";
  return [...all.filter((each) => !isBox(each)), ...all.filter(isBox)];
}

/** A long form shows its first optional arguments, and folds the rest away unless one of them is filled in. */
function layOut(fields) {
  const grid = (some) =>
    el(
      "div.fields",
      {},
      some.map((each) => each.node),
    );
  const folded = fields.filter((each) => !each.required && each.node.dataset.kind !== "body").slice(OPTIONAL_IN_VIEW);
  if (folded.length < 3) return fields.length && grid(fields);
  const summary = el("summary", {}, `More: ${folded.map((each) => each.name).join(", ")}`);
  const more = el("details.more", { open: folded.some((each) => each.filled()) }, summary, grid(folded));
  return [grid(fields.filter((each) => !folded.includes(each))), more];
}

function menuOf(specs) {
  const familyOf = (spec) => spec.capability.split(".")[0];
  const families = [...new Set(["execution", ...specs.map(familyOf).sort()])];
  const option = (spec) => el("option", { value: spec.name }, spec.name, spec.unavailable && " (unavailable)");
  return families
    .map((label) => el("optgroup", { label }, specs.filter((spec) => familyOf(spec) === label).map(option)))
    .filter((group) => group.children.length);
}

function hasRoundedNumber(value) {
  if (typeof value === "number") return Math.abs(value) > Number.MAX_SAFE_INTEGER;
  return typeof value === "object" && Object.values(value ?? {}).some(hasRoundedNumber);
}

function newId() {
  const random = [...crypto.getRandomValues(new Uint8Array(6))].map((byte) => byte.toString(16).padStart(2, "0"));
  return Date.now().toString(16) + random.join("");
}

/** The jobs have their ids already, so sending them again runs nothing twice. */
async function submit(app, request) {
  for (let tries = 1; ; tries++) {
    try {
      return await app.call("submit", request);
    } catch (error) {
      if (!isPassing(error)) throw error;
      if (tries === SEND_TRIES) throw failure(error.kind, `${error.message} Look in History before you send it again.`);
      await pause(500 * tries);
    }
  }
}
