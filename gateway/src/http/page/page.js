import { showLive } from "./live.js";
import { showReport } from "./report.js";

const LIVE_MS = 500;
const REPORT_MS = 10_000;
const [login, main, connection, since] = ["#login", "main", "#connection", "#since"].map((selector) => document.querySelector(selector));
let reported = { at: 0, newest: null };

async function ask(path, method = "GET") {
  const key = sessionStorage.getItem("key");
  const headers = key ? { authorization: `Bearer ${key}` } : {};
  const response = await fetch(`stillhere/${path}`, { method, headers, signal: AbortSignal.timeout(20_000) });
  login.hidden = response.status !== 401;
  main.hidden = !login.hidden;
  if (response.status === 401) throw new Error(key ? "That key was not accepted." : "A key is needed.");
  if (!response.ok) throw new Error((await response.json()).error.message);
  return response.json();
}

function say(words, bad) {
  if (connection.textContent !== words) connection.textContent = words;
  connection.className = bad ? "bad" : "";
}

async function refresh() {
  try {
    const overview = await ask("generations");
    showLive(overview, (id) => ask(`generations/${id}`, "DELETE").catch((error) => say(error.message, true)));
    // The report reads the whole ledger, so it is asked for only when there is news, and seldom.
    const newest = overview.recent[0]?.id ?? "";
    if (newest !== reported.newest && Date.now() >= reported.at) {
      const started = Date.now();
      showReport(await ask(`report?since=${since.value}`));
      reported = { newest, at: Date.now() + Math.min(REPORT_MS, 50 * (Date.now() - started)) };
    }
    const lost = overview.ledger_lost_rows;
    say(lost ? `The ledger has lost ${lost} rows; the log says why.` : `Live · version ${overview.version}`, lost);
  } catch (error) {
    say(error instanceof TypeError ? "The gateway does not answer." : error.message, true);
  }
}

async function poll() {
  if (!document.hidden && login.hidden) await refresh();
  setTimeout(poll, LIVE_MS);
}

login.onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem("key", login.elements.key.value.trim());
  login.reset();
  refresh();
};
since.onchange = () => (reported = { at: 0, newest: null });
poll();
