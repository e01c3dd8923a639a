// Holds the page's state, keeps it fresh from the daemon, and draws it.

import {get, hasToken, post, takeToken} from "./api.js";
import {cards, isPaused, pauseButton} from "./cards.js";
import {compare} from "./compare.js";
import {choice, foreign, h, render} from "./dom.js";
import {projects} from "./projects.js";
import {tasks} from "./tasks.js";

const REFRESH_MS = 1500;
const COMPARE_MS = 30000; // a comparison reads many records
const PAUSES = [[0, "until resumed"], [900, "15 minutes"], [3600, "1 hour"], [28800, "8 hours"]];
const THEMES = [["auto", "as the system"], ["light", "light"], ["dark", "dark"]];

const page = {
  status: null,
  timeline: null,
  recent: [],
  comparison: {},
  opened: new Map(), // the id of each task whose details show -> its candidates, or null
  stderr: new Map(), // the same id -> what its application wrote, or null if none is kept
  queue: [], // the oldest tasks on this host, once more are asked for than the status has
  queueCount: 0,
  windowSeconds: 300,
  pauseSeconds: 0,
  recentCount: 8,
  by: "version",
  comparedAt: -Infinity,
  comparesAll: false,
  theme: localStorage.getItem("theme") || "auto",
  unlocked: false,
  managing: false, // a request to the account manager is under way
  silence: null, // why the daemon cannot be heard
  refusal: null, // why the latest change failed

  set(values) {
    Object.assign(page, values);
    draw();
    refresh();
  },

  toggle(id) {
    if (!page.opened.delete(id)) page.opened.set(id, null);
    page.stderr.delete(id);
    page.set({});
  },

  async change(route, body) {
    const refusal = await post(route, body).then(() => null, (error) => error.message);
    Object.assign(page, {refusal});
    refresh();
  },
};

function notices() {
  const {status} = page;
  const notice = (key, tone, ...text) => h(`p.notice.${tone}`, {key}, text);
  return [
    page.silence && notice("silence", "bad", "The daemon does not answer, so what you see may be old: ",
      page.silence),
    page.refusal && notice("refusal", "bad", "That was not changed: ", foreign(page.refusal)),
    status && status.trouble && notice("trouble", "bad", foreign(status.trouble)),
    status && status.settings_trouble && notice("settings", "warn", foreign(status.settings_trouble)),
    status && status.watch && status.watch.note &&
      notice("watch", "plain", `BOINC client at ${status.watch.address}: `, foreign(status.watch.note)),
    !page.unlocked && notice("locked", "plain", "To use the controls, open the link that ",
      h("code", {}, "pulsard dashboard"), " prints."),
  ];
}

function controls() {
  const usable = page.status.devices.filter((device) => device.backend);
  const paused = usable.length > 0 && usable.every(isPaused);
  return [
    choice("Pause length", PAUSES, {
      value: page.pauseSeconds,
      disabled: !page.unlocked,
      change: (pauseSeconds) => page.set({pauseSeconds}),
    }),
    pauseButton(page, paused, undefined, "all"),
  ];
}

function footer() {
  const keep = (theme) => {
    localStorage.setItem("theme", theme);
    page.set({theme});
  };
  return [
    h("span", {}, `pulsard ${page.status.version} · `, h("a", {href: "metrics"}, "metrics"), " · ",
      h("a", {href: "api/status"}, "JSON")),
    choice("Colours", THEMES, {value: page.theme, change: keep}),
  ];
}

function draw() {
  page.unlocked = hasToken();
  document.documentElement.dataset.theme = page.theme;
  const views = page.status ? {notices, controls, cards, tasks, projects, compare, footer} : {notices};
  for (const [id, view] of Object.entries(views)) render(document.getElementById(id), view(page));
}

async function readCandidates() {
  const wanted = page.recent.filter((task) => task.best && page.opened.get(task.id) === null);
  for (const {id} of wanted) {
    const {candidates} = await get("candidates", {id});
    if (page.opened.has(id)) page.opened.set(id, candidates);
  }
}

async function readStderr() {
  const wanted = page.recent.filter(({id}) => page.opened.has(id) && !page.stderr.has(id));
  for (const {id} of wanted) page.stderr.set(id, (await get("stderr", {id})).text);
}

async function readQueue() {
  if (page.queueCount === 0) return;
  const {tasks: queue} = await get("tasks", {count: page.queueCount});
  Object.assign(page, {queue});
}

async function readComparison() {
  if (performance.now() < page.comparedAt + COMPARE_MS) return;
  page.comparedAt = performance.now();
  const comparison = await get("compare", {by: page.by}).catch((error) => ({error: error.message}));
  Object.assign(page, {comparison});
}

// The records need the disk. When that is in trouble, the status says so and must still be shown.
async function readAll() {
  const [status, timeline, {records: recent}] = await Promise.all([
    get("status"),
    get("timeline", {seconds: page.windowSeconds}),
    get("recent", {count: page.recentCount}).catch(() => ({records: page.recent})),
  ]);
  Object.assign(page, {status, timeline, recent, silence: null});
  draw();
  await Promise.all([readCandidates(), readStderr(), readQueue(), readComparison()]);
}

const polling = {timer: 0, busy: false, again: false};

// A hidden tab asks nothing, so that it does not keep an idle daemon awake.
function refresh() {
  polling.again = polling.busy;
  if (polling.busy || document.hidden) return;
  clearTimeout(polling.timer);
  polling.busy = true;
  readAll().catch((error) => Object.assign(page, {silence: error.message})).then(() => {
    polling.busy = false;
    polling.timer = setTimeout(refresh, polling.again ? 0 : REFRESH_MS);
    draw();
  });
}

function start() {
  takeToken();
  page.set({});
}

document.addEventListener("visibilitychange", refresh);
window.addEventListener("hashchange", start);
start();
