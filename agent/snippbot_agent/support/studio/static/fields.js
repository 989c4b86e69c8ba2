// One argument in a form: its name, control, help and error.

import { controlFor } from "./controls.js";
import { button, el, fill, prose } from "./dom.js";

const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);

export function field(name, schema, { body = false, required = false } = {}) {
  const control = controlFor(schema, { body, required });
  const { input } = control;
  const id = `snb-${Math.random().toString(36).slice(2)}`;
  const error = el("div.problem", { id: `${id}-error`, role: "alert" });
  const typedIn = input.type !== "checkbox" && input.tagName !== "SELECT";
  let given; // an earlier job's value goes out exactly as it was, unless it is edited
  let withheld = false;

  Object.assign(input, { id, name });
  input.setAttribute("aria-describedby", `${id}-help ${id}-error`);
  if (typedIn) {
    control.show(schema.default);
    input.placeholder = input.value || control.example || "";
  }
  const node = el(
    "div.field",
    { "data-kind": body ? "body" : input.type, title: schema.description, oninput: edited, onchange: edited },
    el(
      "div.name",
      {},
      input.type === "checkbox" && input,
      el("label", { htmlFor: id }, name),
      required && el("span.note", {}, "required"),
      schema.writeOnly && el("span.note", { title: "Its value is not kept in the history." }, "not kept"),
      control.extra,
    ),
    input.type !== "checkbox" && input,
    el("div.help", { id: `${id}-help` }, prose([schema.description, control.hint].filter(Boolean).join(" "))),
    error,
  );

  function edited() {
    given = undefined;
    complain();
  }

  function complain(...message) {
    fill(error, message);
    input.setAttribute("aria-invalid", message.length > 0);
    if (message.length) unfold();
  }

  function doWithout() {
    withheld = false;
    complain();
  }

  function set(value, wasWithheld = false) {
    control.show(value === undefined && !typedIn ? schema.default : value);
    edited();
    [given, withheld] = [value, wasWithheld];
    if (withheld) askAgain();
    if (value !== undefined) unfold();
  }

  function unfold() {
    node.closest("details.more")?.setAttribute("open", "");
  }

  function askAgain() {
    complain(
      "The earlier job had a value here, which was not kept. Enter it again, or ",
      button("leave it out", doWithout, "link"),
      ".",
    );
  }

  /** Its value, or undefined for the default. Throws if it cannot be read. */
  function value() {
    if (given !== undefined) return given;
    const read = control.read();
    return !required && !typedIn && same(read, schema.default) ? undefined : read;
  }

  /** Whether it can be sent; if not, it says why. */
  function check() {
    try {
      const missing = value() === undefined;
      if (missing && withheld) askAgain();
      else if (missing && required) complain("This needs a value.");
      else return true;
    } catch (problem) {
      complain(problem.message);
    }
    return false;
  }

  const filled = () => withheld || (typedIn ? input.value !== "" : value() !== undefined);

  set(undefined);
  return { name, node, input, required, secret: Boolean(schema.writeOnly), set, value, filled, check, complain };
}
