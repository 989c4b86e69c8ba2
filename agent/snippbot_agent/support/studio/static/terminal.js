// The end of a stream, drawn with its colours and with progress lines rewritten in place.

import { el, fill, size } from "./dom.js";

const MOST_LINES = 500;
const MOST_CHARACTERS = 64 * 1024;
const ESCAPE = /\x1b(?:\[([0-?]*)[ -/]*([@-~])|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0-9A-B]|[=>78])/g;

export function terminal(name) {
  const pre = el("pre", { tabIndex: 0, "data-stream": name });
  const note = el("span");
  const node = el("div.stream", { hidden: true }, el("div.caption", {}, el("span", {}, name), note), pre);
  let decoder = new TextDecoder();
  let [text, total, cut] = ["", 0, false];

  /** Add a Tail from the server. */
  node.add = ({ data, size: added }, ended) => {
    const bytes = Uint8Array.from(atob(data), (character) => character.charCodeAt(0));
    if (added > bytes.length) [text, cut, decoder] = ["", true, new TextDecoder()];
    const fresh = decoder.decode(bytes, { stream: !ended });
    if (!fresh) return;
    total += added;
    const whole = (text + fresh).split("\n").map(lastVersion).join("\n");
    text = whole.split("\n").slice(-MOST_LINES).join("\n").slice(-MOST_CHARACTERS);
    cut ||= text.length < whole.length;
    const following = pre.scrollHeight - pre.scrollTop - pre.clientHeight < 24;
    node.hidden = false;
    note.textContent = cut ? `the end of ${size(total)}` : "";
    fill(pre, coloured(text.replaceAll("\r", "")));
    if (following) pre.scrollTop = pre.scrollHeight;
  };
  return node;
}

/** What a line shows after its carriage returns. One at the end stays, as a newline may follow it. */
function lastVersion(line) {
  const last = line.split("\r").findLast(Boolean) ?? "";
  return line.endsWith("\r") ? `${last}\r` : last;
}

function coloured(text) {
  const parts = [];
  let [position, colour, bold] = [0, undefined, false];
  const add = (end) => {
    const part = text.slice(position, end);
    const style = { "data-colour": colour, className: bold ? "bold" : undefined };
    if (part) parts.push(colour === undefined && !bold ? part : el("span", style, part));
  };
  for (const match of text.matchAll(ESCAPE)) {
    add(match.index);
    position = match.index + match[0].length;
    const codes = match[2] === "m" ? match[1].split(";").map(Number) : [];
    for (let index = 0; index < codes.length; index++) {
      const code = codes[index];
      if (code === 0 || code === 39) colour = undefined;
      if (code === 0 || code === 22 || code === 1) bold = code === 1;
      if ((code >= 30 && code <= 37) || (code >= 90 && code <= 97)) colour = code % 10;
      if (code === 38 || code === 48) index += codes[index + 1] === 5 ? 2 : 4; // other palettes are not drawn
    }
  }
  add(text.length);
  return parts;
}
