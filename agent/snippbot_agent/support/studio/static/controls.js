// A fitting control for each type in a contract. Controls only parse; the server checks values against the contract.
//
// A control is { input, extra?, hint?, show(value), read() }. `read` gives undefined when it is left empty.

import { button, el, size } from "./dom.js";

const MOST_FILE_BYTES = 8 * 1024 * 1024;

export function controlFor(schema, { body = false, required = false } = {}) {
  const choices = choicesOf(schema);
  const types = new Set(choices.map((choice) => choice.type));
  const [first] = choices;
  if (choices.length > 1) {
    const list = choices.find((choice) => choice.type === "array");
    if (list && isText(list.items) && types.has("string")) return lines(list);
    return choices.every(isScalar) ? scalar(schema, schema.writeOnly) : json();
  }
  if (first.format === "binary") return binary(body);
  if (first.enum) return menu(first.enum, schema, required);
  if (first.type === "boolean") return schema.default === null ? menu([true, false], schema, required) : checkbox();
  if (first.type === "string" && (body || first.format === "textarea")) return longText();
  if (isScalar(first)) return scalar(schema, schema.writeOnly);
  if (first.type === "array" && isScalar(first.items)) return lines(first);
  if (first.type === "object" && isScalar(first.additionalProperties)) return pairs(first.additionalProperties);
  return json();
}

const choicesOf = (schema) => (schema.anyOf?.some(notNull) ? schema.anyOf.filter(notNull) : [schema]);
const notNull = (schema) => schema.type !== "null";
const isText = (schema) => Boolean(schema) && choicesOf(schema).some((choice) => choice.type === "string");
const isScalar = (schema) =>
  Boolean(schema) && choicesOf(schema).every((choice) => ["string", "integer", "number"].includes(choice.type));

const TYPING = { spellcheck: false, autocomplete: "off", autocapitalize: "off" };

function area(rows) {
  const input = el("textarea", { ...TYPING, rows });
  input.fit = () => (input.rows = Math.max(rows, Math.min(16, input.value.split("\n").length)));
  input.addEventListener("input", input.fit);
  return input;
}

function typed(input, format, parse, hint) {
  return {
    input,
    hint,
    show(value) {
      input.value = value === undefined || value === null ? "" : format(value);
      input.fit?.();
    },
    read: () => (input.value === "" ? undefined : parse(input.value)),
  };
}

function toNumber(text) {
  const plain = text.trim().replace(/(?<=\d)_(?=\d)/g, "");
  if (!plain) return undefined;
  const number = Number(plain);
  if (!Number.isFinite(number)) throw new Error(`${JSON.stringify(text.trim())} is not a number.`);
  if (/^[-+]?\d+$/.test(plain) && !Number.isSafeInteger(number)) {
    throw new Error("A browser cannot hold a whole number that large. Send it from Python.");
  }
  return number;
}

/** Where text or a number will do, "3" is a number and "007" text. */
function toScalar(schema, text) {
  if (!isText(schema)) return toNumber(text);
  const numeric = choicesOf(schema).length > 1 && /^-?(0|[1-9]\d{0,14})$/.test(text);
  return numeric ? Number(text) : text;
}

function scalar(schema, secret) {
  const input = el("input", { ...TYPING, type: secret ? "password" : "text" });
  if (!isText(schema)) input.inputMode = "decimal";
  return typed(input, String, (text) => toScalar(schema, text), boundsOf(choicesOf(schema)[0]));
}

function boundsOf({ minimum, maximum }) {
  return minimum !== undefined && maximum !== undefined && maximum < 1e9 ? `${minimum} to ${maximum}.` : undefined;
}

const longText = () => typed(area(3), String, String);

const filledLines = (text) => text.split("\n").filter((line) => line.trim());

function lines({ items }) {
  const parse = (text) =>
    isText(items)
      ? filledLines(text)
      : text
          .split(/[\s,]+/)
          .filter(Boolean)
          .map(toNumber);
  const format = (value) => [value].flat().join(isText(items) ? "\n" : ", ");
  return typed(area(1), format, parse, isText(items) ? "One on each line." : "With commas between.");
}

function pairs(values) {
  const format = (value) =>
    Object.entries(value)
      .map(([name, item]) => `${name}=${item}`)
      .join("\n");
  const parseLine = (line, index) => {
    const [, name, item] = line.match(/^\s*(?:export\s+)?([^=]+?)(?:\s+=\s*|=)(.*)$/s) ?? [];
    if (!name) throw new Error(`Entry ${index + 1} must look like NAME=value.`);
    return [name, isText(values) ? item : (toNumber(item) ?? null)];
  };
  const control = typed(area(1), format, (text) => Object.fromEntries(filledLines(text).map(parseLine)));
  return { ...control, example: "NAME=value per line" };
}

function json() {
  const parse = (text) => {
    try {
      return JSON.parse(text);
    } catch (error) {
      throw new Error(`This is not JSON: ${error.message}`);
    }
  };
  return typed(area(1), (value) => JSON.stringify(value), parse, "As JSON.");
}

function checkbox() {
  const input = el("input", { type: "checkbox" });
  return { input, show: (value) => (input.checked = Boolean(value)), read: () => input.checked };
}

function menu(values, schema, required) {
  const blank = required || !values.includes(schema.default);
  const options = [...(blank ? [undefined] : []), ...values];
  const input = el(
    "select",
    {},
    options.map((value) => el("option", {}, value === undefined ? "" : String(value))),
  );
  return {
    input,
    show: (value) => (input.selectedIndex = Math.max(0, options.indexOf(value))),
    read: () => options[input.selectedIndex],
  };
}

/** Typed text, or a file's bytes. */
function binary(body) {
  const input = area(body ? 3 : 1);
  const chooser = el("input", { type: "file", hidden: true });
  const choose = button("File…", () => (bytes ? hold(undefined) : chooser.click()), "link");
  let bytes, tooLarge;

  function hold(value, description = "") {
    bytes = value;
    tooLarge = false;
    input.readOnly = Boolean(value);
    input.value = description;
    choose.textContent = value ? "Clear" : "File…";
    input.dispatchEvent(new Event("input", { bubbles: true }));
  }
  chooser.onchange = () => {
    const [file] = chooser.files;
    const reader = new FileReader();
    reader.onload = () => {
      hold({ base64: reader.result.replace(/^data:([^,]*,)?/, "") }, `${file.name} (${size(file.size)})`);
      tooLarge = file.size > MOST_FILE_BYTES;
    };
    reader.readAsDataURL(file.slice(0, file.size > MOST_FILE_BYTES ? 0 : file.size));
    chooser.value = "";
  };
  return {
    input,
    extra: el("span", {}, choose, chooser),
    show: (value) => (value?.base64 ? hold(value, size(atob(value.base64).length)) : hold(undefined, value ?? "")),
    read() {
      if (tooLarge) throw new Error("A request may hold at most 8 MiB. Send a larger file with put().");
      return bytes ?? (input.value || undefined);
    },
  };
}
