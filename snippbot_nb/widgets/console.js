const ENDINGS = { LF: "\n", CRLF: "\r\n", CR: "\r", None: "" };

function render({ model, el }) {
  const { root, watch, remove } = liveView(model, el);
  const text = add(root, "pre", "snb-live-text", { tabIndex: 0, ariaLabel: "Received" });
  watch("text", (received) => {
    const following = text.scrollHeight - text.scrollTop - text.clientHeight < 20;
    text.textContent = received;
    if (following) text.scrollTop = text.scrollHeight;
  });
  requestAnimationFrame(() => (text.scrollTop = text.scrollHeight));

  const form = add(root, "form");
  const line = add(form, "input", "", { placeholder: "Type a line, then Enter", ariaLabel: "Line to send" });
  Object.assign(line, { spellcheck: false, autocomplete: "off" });
  const ending = add(form, "select", "", { ariaLabel: "Line ending" });
  for (const [name, value] of Object.entries(ENDINGS)) add(ending, "option", "", { textContent: name, value });
  ending.value = model.get("newline");
  add(form, "button", "", { type: "submit", textContent: "Send" });

  const sent = [];
  let recalled = 0;
  form.onsubmit = (event) => {
    event.preventDefault();
    model.send({ write: line.value + ending.value });
    if (line.value && line.value !== sent.at(-1)) sent.push(line.value);
    recalled = sent.length;
    line.value = "";
    text.scrollTop = text.scrollHeight;
  };
  line.onkeydown = (event) => {
    // JupyterLab cancels the event by which Enter would submit the form.
    if (event.key === "Enter" && !event.isComposing) return form.onsubmit(event);
    const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (!step) return;
    event.preventDefault();
    recalled = Math.min(Math.max(recalled + step, 0), sent.length);
    line.value = sent[recalled] ?? "";
  };
  return remove;
}

export default { render };
