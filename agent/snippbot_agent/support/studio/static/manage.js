// One device's details, and renaming, tagging, blocking and revoking it.

import { button, el, fill, problemLine, table } from "./dom.js";
import { field } from "./fields.js";

export const splitTags = (text) =>
  text
    .split(/[\s,]+/)
    .filter(Boolean)
    .map((tag) => tag.toLowerCase().replace(/^tag:/, ""));

export function managePane(app) {
  const [content, problem] = [el("div"), problemLine()];
  let loads = 0;

  const load = () =>
    problem.during(async () => {
      const [turn, [id]] = [++loads, app.chosen.keys()];
      const found = app.chosen.size === 1 ? (await app.call("browse_devices", { query: id })).devices : [];
      const device = found.find((each) => each.id === id);
      if (turn === loads) fill(content, device ? details(device) : el("p.empty", {}, "Choose one device."));
    });

  function details(device) {
    const name = field("name", { type: "string", description: "Its history and metrics follow it." });
    const tags = field("tags", { type: "string", description: "With commas between." });
    name.set(device.name);
    tags.set(device.tags.join(", "));
    const edit = (changes) =>
      problem.during(async () => {
        const edited = await app.call("edit_device", { device_id: device.id, ...changes });
        await app.choose([[edited.id, edited.name]]);
        app.refresh();
      });
    const save = () => {
      const wanted = splitTags(tags.input.value);
      edit({
        name: name.input.value,
        add_tags: wanted,
        remove_tags: device.tags.filter((tag) => !wanted.includes(tag)),
      });
    };
    const revoke = () =>
      problem.during(async () => {
        await app.call("revoke_device", { device_id: device.id });
        await app.choose([]);
        app.refresh();
      });
    const confirm = () =>
      fill(
        actions,
        `Unpair ${device.name} for good? Its jobs end, and its history stays.`,
        button("Revoke it", revoke, "danger"),
        button("Keep it", load),
      );
    const actions = el(
      "div.actions",
      {},
      button("Save", save, "primary"),
      button(device.blocked ? "Unblock" : "Block", () => edit({ blocked: !device.blocked })),
      button("Revoke…", confirm, "danger"),
    );
    const facts = table(
      [],
      [
        ["state", device.blocked ? "blocked" : device.online ? `online, by ${device.transport}` : "offline"],
        ["platform", `${device.platform} ${device.architecture}`],
        ["agent", device.agent_version && `${device.agent_version}, on Python ${device.python_version}`],
        ["capabilities", device.capabilities.join(", ")],
        ["paired", new Date(device.paired_at * 1000).toLocaleString()],
        ["id", device.id],
      ],
    );
    facts.dataset.kind = "fields";
    return [
      el("p.problem", {}, device.conflict),
      facts,
      !app.readOnly && [el("div.fields", {}, name.node, tags.node), actions],
    ];
  }

  return { node: el("div.manage", {}, content, problem), load };
}
