// Pairing: the code, the line to paste, a countdown, and the devices as they arrive.

import { button, copyable, count, el, fill, isPassing, pause, problemLine, roughly } from "./dom.js";
import { field } from "./fields.js";
import { splitTags } from "./manage.js";

const LIFETIMES = { "5 minutes": 300, "1 hour": 3600, "1 day": 86400, "1 week": 7 * 86400 };

export function pairingPane(app) {
  const tags = field("tags", { type: "string", description: "Given to the device." });
  const uses = field("uses", { type: "integer", default: 1, description: "For more, the code is long." });
  const ttl = field("valid for", { type: "string", enum: Object.keys(LIFETIMES), default: "5 minutes" });
  const [offer, arrivals, problem] = [el("div.offer"), el("div.arrivals"), problemLine()];
  let invite;
  let turns = Promise.resolve(); // one request for a code at a time

  async function close() {
    const open = invite;
    invite = undefined;
    fill(offer);
    if (open) await app.call("close_invite", { invite_id: open.id });
  }

  /** With `unlessOpen`, a code that is open, and was made with these settings, stays. */
  const renew = (unlessOpen) =>
    (turns = turns.then(() =>
      problem.during(async () => {
        if (!uses.check()) return;
        const request = { tags: splitTags(tags.input.value), uses: uses.value(), ttl: LIFETIMES[ttl.value()] };
        if (unlessOpen && invite?.request === JSON.stringify(request)) return;
        await close();
        fill(arrivals);
        invite = { ...(await app.call("invite", request)), request: JSON.stringify(request) };
        show(invite);
        watch(invite);
      }),
    ));

  async function show(shown) {
    const left = el("span.countdown", { role: "timer" });
    fill(
      offer,
      el(
        "div.code",
        { "data-long": shown.long },
        shown.long ? shown.code : `${shown.code.slice(0, 3)} ${shown.code.slice(3)}`,
      ),
      el(
        "p.help",
        {},
        `For ${count(shown.uses, "device")}. `,
        left,
        " ",
        button("Void it", () => problem.during(close), "link"),
      ),
      shown.install_command && [
        el("p", {}, "On a new device, paste this. It installs the agent, pairs it and starts it:"),
        copyable(shown.install_command),
      ],
      el("p", {}, shown.install_command ? "Or, where the agent is installed:" : "On the device, paste this:"),
      copyable(shown.command),
    );
    for (; invite === shown && !app.closed; await pause(250)) {
      const seconds = Math.max(0, Math.ceil(shown.expires_at - app.now()));
      const clock =
        seconds < 3600 ? `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}` : roughly(seconds);
      left.textContent = `Expires in ${clock}.`;
    }
  }

  async function watch(watched) {
    for (let nth = 0; nth < watched.uses && invite === watched && !app.closed;) {
      try {
        arrived(await app.call("await_invite", { invite_id: watched.id, nth }));
        nth++;
      } catch (error) {
        if (invite !== watched) return;
        if (isPassing(error)) await pause(2000);
        else {
          problem.textContent = error.message.replace("Call hub.pair() for a new one.", "Click New code.");
          break;
        }
      }
    }
    if (invite !== watched) return;
    invite = undefined;
    fill(offer);
  }

  function arrived({ id, name }) {
    const use = () => app.choose([[id, name]]).then(() => app.show("command"));
    arrivals.prepend(
      el(
        "p",
        {},
        el("span.dot", { "data-state": "online" }),
        el("b", {}, name),
        " is paired. ",
        button("Send it a command", use, "link"),
      ),
    );
    arrivals.children[10]?.remove();
    app.refresh();
  }

  // The code on show always has the settings on show.
  const settings = el(
    "div.send",
    { onchange: () => renew(true) },
    button("New code", () => renew(false)),
    tags.node,
    uses.node,
    ttl.node,
  );
  return { node: el("div.pairing", {}, settings, offer, arrivals, problem), load: () => renew(true) };
}
