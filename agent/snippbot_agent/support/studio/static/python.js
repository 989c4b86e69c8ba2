// The Python that does what a form would.

const NOT_KEYWORDS = new Set(
  `args timeout label queue_for check progress batch max_failures pipe
  False None True and as assert async await break class continue def del elif else except finally for from global
  if import in is lambda nonlocal not or pass raise return try while with yield`.split(/\s+/),
);

/** Stands for a secret, whose value is not shown. */
export class Variable {
  constructor(name) {
    this.name = NOT_KEYWORDS.has(name) ? `${name}_` : name;
  }
}

export function literal(value) {
  if (value instanceof Variable) return value.name;
  if (value === null) return "None";
  if (typeof value === "boolean") return value ? "True" : "False";
  if (typeof value === "string") return text(value);
  if (Array.isArray(value)) return `[${value.map(literal).join(", ")}]`;
  if (typeof value !== "object") return String(value);
  if (Object.keys(value).join() === "base64") return bytes(atob(value.base64));
  return `{${Object.entries(value)
    .map(([key, item]) => `${literal(key)}: ${literal(item)}`)
    .join(", ")}}`;
}

function text(value) {
  const plainLines = value.includes("\n") && !/'''|'$|\\$|[\0-\x08\x0b-\x1f]/.test(value);
  return plainLines ? `${value.includes("\\") ? "r" : ""}'''${value}'''` : JSON.stringify(value);
}

const bytes = (binary) =>
  `b"${binary.replace(/[^ !#-[\]-~]/g, (byte) => `\\x${byte.charCodeAt(0).toString(16).padStart(2, "0")}`)}"`;

/** `target` is { names, selector }; `options` are the job's, as `run` takes them. */
export function pythonFor(target, command, args, options) {
  const [many, entries] = [target.names.length > 1, Object.entries(args)];
  const who = many
    ? `hub.fleet(${literal(target.selector ?? target.names)})`
    : `hub.device(${literal(target.names[0])})`;
  const byMethod = command === "shell" && "script" in args;
  const keywords = entries.filter(([name]) => !NOT_KEYWORDS.has(name) && !(byMethod && name === "script"));
  const others = entries.filter(([name]) => NOT_KEYWORDS.has(name));
  if (others.length) keywords.push(["args", Object.fromEntries(others)]);
  const rest = [...keywords, ...Object.entries(options)].map(([name, value]) => `${name}=${literal(value)}`);
  return `${who}.${byMethod ? "shell" : "run"}(${[literal(byMethod ? args.script : command), ...rest].join(", ")})`;
}
