// Each card: its back end and the reason, its sensors, which tasks have had it, and its controls.

import {choice, facts, foreign, h, heading, legend, pill, share} from "./dom.js";
import {backendName, count, duration, figure, known, moment, percent, sentence, size, taskColour}
  from "./format.js";

const WINDOWS = [[60, "minute"], [300, "5 minutes"], [1800, "30 minutes"], [7200, "2 hours"], [86400, "day"]];
const PLACES = ["auto", "1", "2", "3", "4", "5", "6", "8", "12", "16"];

// Cards of one model are told apart by their numbers, which commands take too.
export function cardLabel(devices, id) {
  const found = devices.find((device) => device.id === id);
  if (!found) return "";
  return found.is_cpu ? "CPU" : `GPU ${found.number}`;
}

function backendReason(device) {
  const backends = device.backends || [];
  const chosen = backends.find((entry) => entry.backend === device.backend);
  const refused = backends.filter((entry) => entry.refusal);
  const spare = backends.filter((entry) => !entry.refusal && entry !== chosen);
  const lines = refused.map((entry) => `${backendName(entry.backend)} was refused: ${entry.refusal}`);
  if (chosen && spare.length > 0) {
    lines.push(`Preferred to ${spare.map((entry) => backendName(entry.backend)).join(" and ")}`);
  } else if (chosen && refused.length === 0) {
    lines.push("The only back end on offer");
  }
  if (chosen && chosen.from_ptx) lines.push("It runs from PTX, for lack of native code");
  return h("p.backend", {}, chosen && h("b", {}, backendName(chosen.backend)), foreign(lines.join(". ")));
}

function state(device, running) {
  if (!device.backend) return pill("bad", "not used");
  if (device.mode === "drain") return pill("warn", "draining");
  if (running > 0) return pill("good", `${running} running`);
  return device.usable ? pill("plain", "idle") : pill("warn", "paused");
}

function readings(device) {
  const sensors = device.sensors || {};
  const used = known(sensors.memory_used_bytes) ? `${size(sensors.memory_used_bytes)} of ` : "";
  return facts([
    ["Bus", device.pci && foreign(device.pci)],
    ["Driver", device.driver && foreign(device.driver)],
    ["Memory", device.memory_bytes && used + size(device.memory_bytes)],
    ["Load", percent(sensors.utilization)],
    ["Heat", figure(sensors.temperature_c, 0, "°C")],
    ["Power", figure(sensors.power_w, 0, "W")],
    ["Clock", figure(sensors.clock_mhz, 0, "MHz")],
    ["Throttled by", (sensors.throttle || []).join(", ")],
  ]);
}

// Each stay takes the first row that is free when it starts.
function intoRows(spans) {
  const rows = [];
  for (const span of spans) {
    const free = rows.find((row) => known(row[row.length - 1].end) && row[row.length - 1].end <= span.start);
    if (free) free.push(span);
    else rows.push([span]);
  }
  return rows.length > 0 ? rows : [[]];
}

function stay(page, span) {
  const {now} = page.timeline;
  const from = now - page.windowSeconds;
  const start = Math.max(span.start, from);
  const end = known(span.end) ? span.end : now;
  const gpu = known(span.gpu_s) ? `${duration(span.gpu_s)} on the GPU` : "GPU time unknown";
  return h("div.stay", {
    key: span.id,
    class: span.failed && "failed",
    title: `${span.task}\n${span.project}, ${span.app}\n${duration(end - span.start)} here, ${gpu}`,
    style: {
      "left": share((start - from) / page.windowSeconds),
      "width": share((end - start) / page.windowSeconds),
      "--colour": taskColour(span.id),
      "--gpu": share(span.gpu_s / (end - span.start)),
    },
  }, foreign(span.task));
}

function timeline(page, device) {
  const spans = page.timeline.devices[device.id] || [];
  const present = spans.filter((span) => !known(span.end)).map((span) => span.task);
  const span = WINDOWS.find(([seconds]) => seconds === page.windowSeconds)[1];
  const summary = `${count(spans.length, "task")} in the last ${span}; now ${present.join(", ") || "none"}`;
  const rows = intoRows(spans).map((row) => h("div.row", {}, row.map((item) => stay(page, item))));
  const cut = spans.length >= page.timeline.limit && h("span", {}, `the last ${spans.length} tasks`);
  return h("div.timeline", {role: "img", "aria-label": summary},
    h("div.rows", {}, rows),
    h("div.axis", {}, h("span", {}, `${span === "minute" || span === "day" ? "a " : ""}${span} ago`), cut,
      h("span", {}, "now")));
}

// For one card, or for all if `gpu` is undefined.
export function pauseButton(page, paused, gpu, label) {
  const verb = paused ? "Resume" : "Pause";
  const seconds = paused ? undefined : Number(page.pauseSeconds) || undefined;
  return h("button", {
    "class": !gpu && "primary",
    "disabled": !page.unlocked,
    "aria-label": `${verb} ${label}`,
    "click": () => page.change(verb.toLowerCase(), {gpu, seconds}),
  }, gpu ? verb : `${verb} ${label}`);
}

export const isPaused = (device) => device.mode === "pause" || device.mode === "drain";

function controls(page, device, label) {
  const places = String(device.tasks_per_gpu);
  const options = PLACES.includes(places) ? PLACES : [...PLACES, places];
  return h("div.controls", {},
    choice("Tasks at once", options.map((value) => [value, value]), {
      "value": places,
      "disabled": !page.unlocked,
      "aria-label": `Tasks at once on ${label}`,
      "change": (value) => page.change("set", {key: "tasks_per_gpu", value, gpu: device.id}),
    }),
    pauseButton(page, isPaused(device), device.id, label));
}

function card(page, device) {
  const {devices, tasks, orders} = page.status;
  const label = cardLabel(devices, device.id);
  const running = tasks.filter((task) => task.device_id === device.id && task.state === "running").length;
  const order = orders.find((item) => item.gpu === device.id) || orders.find((item) => !item.gpu) || {};
  const why = device.idle_reason || device.spare_reason;
  const until = isPaused(device) && order.until && `. It resumes ${moment(order.until, page.timeline.now)}`;
  return h("article.panel.card", {"key": device.id, "aria-label": label},
    h("div.title", {},
      h("h3", {title: device.id}, h("span.label", {}, label), foreign(device.name)), state(device, running)),
    backendReason(device),
    why && h("p.why", {}, foreign(sentence(why)), until),
    device.backend && timeline(page, device),
    h("div.foot", {}, readings(device), device.backend && controls(page, device, label)));
}

export function cards(page) {
  const {devices, problems} = page.status;
  const reasons = problems.map((problem) =>
    h("p.note", {}, `No cards from ${backendName(problem.backend || "any API")}: `, foreign(problem.reason)));
  return [
    heading("cards", "Cards",
      legend([["stay-key", "a task's stay"], ["share-key", "its share of the card"]]),
      choice("Last", WINDOWS, {
        value: page.windowSeconds,
        change: (value) => page.set({windowSeconds: Number(value)}),
      })),
    devices.length === 0 && h("p.panel.empty", {}, "No card has been found yet. Try ",
      h("code", {}, "pulsard doctor"), "."),
    h("div.grid", {}, devices.map((device) => card(page, device))),
    reasons,
  ];
}
