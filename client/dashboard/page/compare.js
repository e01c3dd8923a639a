// `pulsard compare` as a plot: each group's typical GPU and elapsed time, with 95 % intervals.

import {choice, foreign, h, heading, legend, share} from "./dom.js";
import {count, duration, figure} from "./format.js";

const GROUPINGS = [
  ["version", "application version"],
  ["backend", "back end"],
  ["sync", "way of waiting"],
  ["device", "card"],
  ["driver", "driver"],
  ["neighbours", "neighbours"],
];
const PLOTS_SHOWN = 3; // a rig has one for each card
const TONES = {faster: "good", slower: "bad"};

// The axis starts at zero and ends on a round number, with at most five steps.
function axisTicks(greatest) {
  const unit = greatest < 300 ? 1 : 60;
  const power = 10 ** Math.floor(Math.log10(greatest / unit / 5));
  const step = [1, 2, 5, 10].map((digit) => digit * power).find((size) => 5 * size * unit >= greatest);
  const digits = Math.max(0, -Math.floor(Math.log10(step)));
  return Array.from({length: Math.ceil(greatest / unit / step) + 1}, (_, i) =>
    ({seconds: i * step * unit, text: figure(i * step, digits, unit === 1 ? "s" : "min")}));
}

function measure(kind, label, estimate, end) {
  if (!estimate) return h("div.measure", {}, h("div.track"), h("span.value", {}, `${label} unknown`));
  const {mean, low, high} = estimate;
  return h("div.measure", {},
    h("div.track", {"aria-hidden": "true", "title": high ? `${duration(low)} to ${duration(high)}` : null},
      h(`i.${kind}`, {style: {width: share(mean / end)}}),
      high && h("i.interval", {style: {left: share(low / end), right: share(1 - high / end)}})),
    h("span.value", {}, h("b", {}, duration(mean)), ` ${label}`));
}

function plot(groups) {
  const estimates = groups.flatMap((group) => [group.gpu, group.elapsed]).filter(Boolean);
  // A few scattered tasks give a vast interval, which must not flatten every bar.
  const reach = estimates.map(({mean, high}) => Math.min(high || mean, 2 * mean));
  const ticks = axisTicks(Math.max(...reach, 0.001));
  const end = ticks[ticks.length - 1].seconds;
  const describe = (group) =>
    [count(group.tasks, "task"), group.sharers && `${figure(group.sharers, 1)} at once`];
  return h("div.plot", {style: {"--step": share(1 / (ticks.length - 1))}},
    groups.map((group) => h("div.series", {key: group.name},
      h("div", {}, foreign(group.name), h("small", {}, describe(group).filter(Boolean).join(", "))),
      h("div", {}, measure("gpu", "GPU", group.gpu, end), measure("rest", "elapsed", group.elapsed, end)))),
    h("div.series", {"aria-hidden": "true"}, h("div"), h("div.measure", {},
      h("div.axis", {}, ticks.map((tick) => h("span", {}, tick.text))))));
}

function panel(comparison) {
  const verdict = (item) => h("li.verdict", {class: TONES[item.verdict]},
    foreign(item.sentence), (item.notes || []).map((note) => h("small", {}, foreign(note))));
  const place = [comparison.project, comparison.device].filter(Boolean).join(" · ");
  return h("article.panel.comparison", {},
    h("div.title", {}, h("h3", {}, foreign(comparison.app)), h("span.note", {}, foreign(place))),
    plot(comparison.groups),
    comparison.verdicts.length > 0 && h("ul", {}, comparison.verdicts.map(verdict)));
}

export function compare(page) {
  const {comparisons = [], error = "Nothing to compare until some tasks are done."} = page.comparison;
  const sorted = [...comparisons].sort((a, b) => b.groups.length - a.groups.length);
  const shown = page.comparesAll ? sorted : sorted.slice(0, PLOTS_SHOWN);
  return [
    heading("compare", "Compare",
      legend([["gpu", "GPU time of a typical task"], ["rest", "elapsed"], ["interval", "95 % interval"]]),
      choice("By", GROUPINGS, {value: page.by, change: (by) => page.set({by, comparedAt: -Infinity})})),
    shown.length > 0 ? shown.map(panel) : h("p.panel.empty", {}, foreign(error)),
    shown.length < sorted.length &&
      h("button.more", {click: () => page.set({comparesAll: true})}, `Show all ${sorted.length}`),
  ];
}
