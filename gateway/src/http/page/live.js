import { TONES, bar, count, element, facts, number, time } from "./dom.js";

const PHASES = ["queued", "loading", "prefill", "thinking", "writing", "buffering"];
const RECENT_SHOWN = 12;
const byId = (id) => document.getElementById(id);

export function showLive(overview, cancel) {
  showRunning(overview, cancel);
  const noServer = element("li", "quiet", "No model server was found yet.");
  byId("servers").replaceChildren(...(overview.servers.length ? overview.servers.map(server) : [noServer]));
  const recent = overview.recent.slice(0, RECENT_SHOWN);
  const longest = Math.max(1, ...recent.map((generation) => generation.ms));
  byId("recent").replaceChildren(...recent.map((generation) => ended(generation, longest)));
  const legend = recent.length ? PHASES.map((phase) => element("span", phase, phase)) : ["Nothing has ended yet."];
  byId("legend").replaceChildren(...legend);
}

// Cards stay in place and only their details are redrawn, so a button keeps the keyboard's focus.
function showRunning({ generations, active }, cancel) {
  const list = byId("running");
  const ids = new Set(generations.map((generation) => generation.id));
  [...list.children].filter((card) => !ids.has(card.id)).forEach((card) => card.remove());
  for (const generation of generations) {
    const card = byId(generation.id) ?? list.appendChild(newCard(generation, cancel));
    card.querySelector("strong").textContent = generation.model;
    card.lastChild.replaceWith(details(generation));
  }
  byId("active").textContent = active > generations.length ? `the oldest ${generations.length} of ${active}` : "";
  byId("idle").hidden = active > 0;
}

function newCard({ id, client }, cancel) {
  const button = element("button", "", "Cancel");
  button.ariaLabel = `Cancel ${id}`;
  button.onclick = () => cancel(id);
  const head = element("div", "head", element("strong"), element("span", "quiet", client), button);
  return Object.assign(element("li", "", head, element("div")), { id });
}

function details({ id, state, now, ms, server, heartbeats, joins }) {
  const phase = now.phase === "buffering" ? "buffering a call" : now.phase;
  const doing = state === "running" ? `${phase} for ${time(now.in_phase_ms)}` : `${state}, kept for a retry`;
  const [done, total] = now.prefill ?? [];
  const progress = total && Object.assign(element("progress"), { max: total, value: done, ariaLabel: "Prompt read" });
  const work = facts(
    doing,
    total && `${number(done)} of ${count(total, "token")}`,
    now.estimated_tokens && `about ${count(now.estimated_tokens, "token")}`,
    now.estimated_tokens_per_second && `about ${number(now.estimated_tokens_per_second)} a second`,
    now.tool && `${now.tool}, ${count(now.tool_bytes, "byte")}`,
  );
  return element(
    "div",
    "",
    element("p", "doing", work),
    progress || null,
    now.overdue && element("p", "bad", `Overdue: silent for ${time(now.silent_ms)}, far longer than usual.`),
    !now.client_attached && element("p", "warn", "Its client has left; a retry can still join."),
    element("p", "quiet", facts(time(ms), count(heartbeats, "heartbeat"), joins && count(joins, "join"), server, id)),
  );
}

function server({ name, kind, health, trouble, running, waiting, models }) {
  const tone = { up: "good", loading: "warn", down: "bad" }[health] ?? "quiet";
  const named = models.slice(0, 4).map(({ id, context }) => (context ? `${id} (${count(context, "token")})` : id));
  return element(
    "li",
    "",
    element("div", "head", element("strong", "", name), element("span", "quiet", kind), element("span", tone, facts(health, trouble))),
    element("p", "", facts(`${running} running`, `${waiting} waiting`)),
    element("p", "quiet", facts(...named, models.length > named.length && `${models.length - named.length} more`)),
  );
}

function ended(generation, longest) {
  const { outcome, failure, client, model, ms, phase_ms, calls, joins, mends, omitted } = generation;
  const spent = PHASES.map((phase) => [phase, phase_ms[phase]]);
  const timeline = Object.assign(bar(spent, longest), { role: "img" });
  timeline.ariaLabel = timeline.title = facts(...spent.map(([phase, ms]) => ms && `${phase} ${time(ms)}`));
  const notes = facts(time(ms), failure, calls && count(calls, "call"), joins && count(joins, "join"), ...new Set(mends), ...omitted.map((part) => `without ${part}`));
  return element(
    "li",
    "",
    element("time", "quiet", new Date(generation.started_unix_ms).toLocaleTimeString("en-GB")),
    element("span", "", facts(model, client)),
    timeline,
    element("span", "quiet", element("span", TONES[outcome], outcome), ` · ${notes}`),
  );
}
