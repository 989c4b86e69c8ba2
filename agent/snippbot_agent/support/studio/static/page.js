// The backend of both web pages: each call is a POST with the page's token.

import { mount } from "./app.js";
import { el, failure } from "./dom.js";

// A cookie would go to every other port of localhost too. This storage belongs to one origin and one tab.
const KEY = `snippbot-nb ${location.pathname}`;
const RENEWAL = "For a new link, run `snippbot-nb studio`, or `snippbot-device panel` on a device.";

async function post(path, token, body) {
  let response, answer;
  try {
    response = await fetch(path, { method: "POST", headers: { Authorization: `Bearer ${token}` }, body });
    answer = await response.json();
  } catch {
    throw failure("LinkClosed", "The server does not answer. Check that it is still running.");
  }
  if (!response.ok) throw failure(answer.kind, answer.error);
  return answer;
}

async function openSession() {
  const ticket = location.hash.slice(1);
  history.replaceState(null, "", location.pathname);
  try {
    if (!ticket) throw failure("Unauthenticated", `This page opens from a one-time link. ${RENEWAL}`);
    sessionStorage.setItem(KEY, JSON.stringify(await post("session", ticket)));
  } catch (error) {
    if (!sessionStorage.getItem(KEY)) throw error;
  }
  return JSON.parse(sessionStorage.getItem(KEY));
}

try {
  const { token, options } = await openSession();
  const backend = {
    async call(type, payload) {
      try {
        return await post("call", token, JSON.stringify({ type, payload }));
      } catch (error) {
        throw error.kind === "Unauthenticated" ? failure(error.kind, `This session has ended. ${RENEWAL}`) : error;
      }
    },
    slow: "The server is slow to answer.",
  };
  document.title = options.title;
  mount(document.body, backend, options);
} catch (error) {
  document.body.append(el("div.snb-studio", {}, el("p.empty", { role: "alert" }, error.message)));
}
addEventListener("hashchange", () => location.reload()); // a new link, pasted into this tab
