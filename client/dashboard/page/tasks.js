// Live and recent tasks: their three times as one bar, and their candidates.

import {cardLabel} from "./cards.js";
import {facts, foreign, h, heading, legend, pill, share} from "./dom.js";
import {backendName, count, duration, figure, known, moment, percent, sentence, taskColour}
  from "./format.js";

const WAITING_SHOWN = 3;
const QUEUE_STEPS = [100, 500, 2000];
const TONES = {running: "good", finishing: "good", failed: "bad", aborted: "warn", done: "done"};
const CANDIDATE_COLUMNS = [
  ["Frequency, Hz", "frequency_hz", 4],
  ["Significance", "significance", 2],
  ["Power", "power", 2],
  ["Harmonics", "harmonics", 0],
  ["Orbit, s", "orbit_period_s", 1],
  ["Radius, light s", "orbit_radius_ls", 4],
  ["Phase", "orbit_phase_rad", 3],
];

// The whole bar is the elapsed time, on a scale that all rows share.
function timeBar(task, longest) {
  if (!(task.elapsed_s > 0)) return h("span.note", {}, task.waiting && foreign(sentence(task.waiting)));
  const part = (kind, seconds) => h(`i.${kind}`, {style: {width: share(seconds / task.elapsed_s)}});
  const value = (label, seconds) =>
    h("span", {}, known(seconds) ? [h("b", {}, duration(seconds)), ` ${label}`] : `${label} time unknown`);
  return [
    h("div.bar", {"aria-hidden": "true", "class": !known(task.gpu_s) && "unknown",
      "style": {width: share(task.elapsed_s / longest)}}, part("gpu", task.gpu_s), part("wait", task.wait_s)),
    h("div.figures", {},
      value("GPU", task.gpu_s), value("waiting", task.wait_s), value("elapsed", task.elapsed_s)),
  ];
}

function candidateTable(page, task) {
  const found = page.opened.get(task.id);
  if (task.state !== "done") return !task.ended && h("p.note", {}, "Candidates appear when it is done.");
  if (!task.best) return h("p.note", {}, "No candidates are kept for this task.");
  if (!found) return h("p.note", {}, "Reading its candidates…");
  const line = (candidate) =>
    h("tr", {}, CANDIDATE_COLUMNS.map(([, key, digits]) => h("td", {}, figure(candidate[key], digits))));
  return h("div.scroll", {"tabindex": 0, "role": "group", "aria-label": "Candidates"},
    h("table.candidates", {},
      h("caption", {}, `Its best ${count(found.length, "candidate")}`),
      h("thead", {}, h("tr", {}, CANDIDATE_COLUMNS.map(([title]) => h("th", {scope: "col"}, title)))),
      h("tbody", {}, found.map(line))));
}

function stderr(page, task) {
  const text = page.stderr.get(task.id);
  return text && [
    h("p.note", {}, "What its application wrote to stderr:"),
    h("div.scroll.stderr", {"tabindex": 0, "role": "group", "aria-label": "stderr"}, h("pre", {}, text)),
  ];
}

function details(page, task) {
  const text = (value) => value && foreign(value);
  const neighbours = (task.shared_with || []).map((other) => `${other.app} ${other.app_version || ""}`);
  const profile = task.profile;
  const error = known(task.gpu_error_s) ? `, ±${duration(task.gpu_error_s)}` : "";
  return h("div.details", {},
    task.error && h("p.problem", {}, foreign(task.error)),
    facts([
      ["Application", text(`${task.app} ${task.app_version}`)],
      ["Card", text(task.device)],
      ["Back end", task.backend && `${backendName(task.backend)}${task.sync ? `, ${task.sync}` : ""}`],
      ["GPU time by", text(task.gpu_unknown || task.gpu_method && task.gpu_method + error)],
      ["Timing library", text(task.gpu_note)],
      ["Kernels", profile && `${duration(profile.kernel_s)}, with ${duration(profile.gaps_s)} between them`],
      ["Launches a second", profile && figure(profile.launches_per_s)],
      ["Costliest kernel", profile && text((profile.kernels[0] || {}).name)],
      ["Processor", task.elapsed_s > 0 && duration(task.cpu_s)],
      ["Energy", figure(task.energy_j, 0, "J")],
      ["Tasks on the card", figure(task.sharers, 1)],
      ["Beside", text(neighbours.join(", "))],
      ["Deadline", !task.ended && moment(task.deadline, page.timeline.now)],
      ["Ended", moment(task.ended, page.timeline.now)],
      ["Result", text(task.output)],
    ]),
    stderr(page, task),
    candidateTable(page, task));
}

function state(task) {
  if (task.suspended) return pill("warn", "suspended");
  const progress = !task.ended && task.fraction > 0 ? ` ${percent(task.fraction)}` : "";
  return [pill(TONES[task.state] || "plain", task.state + progress), task.at_risk && pill("warn", "at risk")];
}

function row(page, task, longest) {
  const open = page.opened.has(task.id);
  const where = [task.project, task.device_id && cardLabel(page.status.devices, task.device_id)];
  const {best} = task;
  return h("li.task", {key: task.id},
    h("button.name", {"aria-expanded": String(open), "click": () => page.toggle(task.id)},
      h("i.swatch", {style: {"--colour": taskColour(task.id)}}),
      h("span", {}, foreign(task.task),
        h("small", {}, where.filter(Boolean).map((text, i) => [i > 0 && " · ", foreign(text)])))),
    h("div.state", {}, state(task)),
    h("div.times", {}, timeBar(task, longest)),
    h("div.best", {}, best &&
      [figure(best.frequency_hz, 3, "Hz"), h("small", {}, `significance ${figure(best.significance, 1)}`)]),
    open && details(page, task));
}

export function tasks(page) {
  const {counts} = page.status;
  const ended = new Set(page.recent.map((task) => task.id));
  const live = page.status.tasks.filter((task) => !ended.has(task.id));
  const isQueued = (task) => task.state === "ready" || task.state === "prepared";
  const started = live.filter((task) => !isQueued(task));
  const shown = new Set([...ended, ...started.map((task) => task.id)]);
  const queued = page.queue.length > 0
    ? page.queue.filter((task) => !shown.has(task.id) && (isQueued(task) || task.state === "fetching"))
    : live.filter(isQueued).filter((task, i) => i < WAITING_SHOWN || page.opened.has(task.id));
  const longest = Math.max(...[...started, ...queued, ...page.recent].map((task) => task.elapsed_s || 0));
  const group = (title, members) => members.length > 0 && h("div.group", {key: title.split(" ")[0]},
    h("h3", {}, title), h("ul", {}, members.map((task) => row(page, task, longest))));
  const waiting = counts.ready + counts.prepared + counts.fetching;
  const queueCount = QUEUE_STEPS.find((step) => step > page.queueCount);
  const next = page.queue.length > 0 ? "Oldest" : "Next";
  const groups = [
    group("On the cards", started),
    group(waiting > queued.length ? `${next} of ${figure(waiting)} waiting` : "Waiting", queued),
    group("Lately ended", page.recent),
  ].filter(Boolean);
  return [
    heading("tasks", "Tasks",
      legend([["gpu", "GPU"], ["wait", "waiting for others"], ["rest", "other elapsed time"]])),
    groups.length > 0 ? h("div.panel.list", {}, groups) : h("p.panel.empty", {}, "No task yet. ",
      h("code", {}, "pulsard attach"), " joins a project, and ", h("code", {}, "pulsard submit"),
      " searches your own files."),
    waiting > queued.length && queueCount &&
      h("button.more", {key: "waiting", click: () => page.set({queueCount})}, "Show more waiting tasks"),
    page.recent.length >= page.recentCount && page.recentCount < 200 &&
      h("button.more", {click: () => page.set({recentCount: Math.min(4 * page.recentCount, 200)})},
        "Show older tasks"),
  ];
}
