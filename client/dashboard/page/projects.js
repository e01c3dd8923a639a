// Each project: credit, deadlines, how work fetch stands, transfers and its server's messages.

import {facts, foreign, h, heading, pill, share} from "./dom.js";
import {count, duration, figure, moment, sentence, size} from "./format.js";
import {manager} from "./manager.js";

const MESSAGES_SHOWN = 3;
const TRANSFERS_SHOWN = 6;

function state(project) {
  if (project.detaching || project.leaving) return pill("warn", "detaching");
  if (project.suspended) return pill("warn", "suspended");
  if (project.problem) return pill("bad", "in trouble");
  if (project.at_risk > 0) return pill("warn", `${count(project.at_risk, "task")} at risk`);
  return project.no_new_work && pill("plain", "no new work");
}

function transfer(file) {
  const done = file.bytes > 0 ? `${size(file.done_bytes)} of ${size(file.bytes)}` : size(file.done_bytes);
  const wait = file.retry_s > 0 ? `next try in ${duration(file.retry_s)}` : "waiting";
  return h("li.transfer", {key: file.direction + file.name},
    h("span", {}, `${sentence(file.direction)} `, foreign(file.name)),
    h("small", {}, file.active ? done : wait),
    h("div.bar", {"aria-hidden": "true"}, h("i.gpu", {style: {width: share(file.done_bytes / file.bytes)}})),
    file.problem && h("small.problem", {}, foreign(file.problem)));
}

function part(title, items) {
  return items.length > 0 && h("div.part", {key: title}, h("h4", {}, title), h("ul", {}, items));
}

function controls(page, project) {
  const button = (text, action) => h("button", {
    "disabled": !page.unlocked,
    "aria-label": `${text}: ${project.name}`,
    "click": () => page.change("project", {url: project.url, action}),
  }, text);
  const remote = project.url !== "local";
  return h("div.controls", {},
    remote && button("Update", "update"),
    remote && (project.no_new_work
      ? button("Allow work", "allow-work") : button("No new work", "no-new-work")),
    project.suspended ? button("Resume", "resume") : button("Suspend", "suspend"));
}

function panel(page, project) {
  const {now} = page.timeline;
  const credit = (total, recent) => figure(total) && `${figure(total)}, lately ${figure(recent)} a day`;
  const counts = Object.entries(project.counts).filter(([, number]) => number > 0);
  const fetching = Object.entries(project.fetch || {});
  const reasons = fetching.map(([kind, why]) => h("li", {}, h("b", {}, kind), " ", foreign(why)));
  const note = fetching.length === 0 && project.note && h("li", {}, foreign(sentence(project.note)));
  const message = (item) => h("li", {class: item.priority !== "low" && "urgent"},
    foreign(item.text), h("small", {}, ` ${moment(item.time, now)}`));
  const account = [project.user_name, project.team_name].filter(Boolean).join(", ");
  const local = project.url === "local";
  return h("article.panel.project", {key: project.url},
    h("div.title", {}, h("h3", {}, local ? "Your own files" : foreign(project.name)), state(project)),
    !local && h("p.note", {}, foreign(project.url)),
    project.problem && h("p.problem", {}, foreign(project.problem)),
    facts([
      ["Tasks", counts.map(([phase, number]) => `${figure(number)} ${phase}`).join(", ") || "none"],
      ["Account", account && foreign(account)],
      ["Controlled", project.managed && "by the account manager"],
      ["Your credit", credit(project.user_credit, project.user_recent_credit)],
      ["This host's", credit(project.host_credit, project.host_recent_credit)],
      ["Share", figure(project.resource_share)],
      ["Work in hand", project.queued_s > 0 && duration(project.queued_s)],
      ["Next deadline", moment(project.next_deadline, now)],
      ["Last contact", moment(project.last_contact, now)],
      ["No contact for", project.contact_wait_s >= 1 && duration(project.contact_wait_s)],
    ]),
    part("Work fetch", note ? [note] : reasons),
    part("Transfers", (project.transfers || []).slice(0, TRANSFERS_SHOWN).map(transfer)),
    part("Messages", (project.messages || []).slice(-MESSAGES_SHOWN).reverse().map(message)),
    h("div.foot", {}, controls(page, project)));
}

export function projects(page) {
  const [local, ...remote] = page.status.projects;
  return [
    heading("projects", "Projects"),
    h("div.grid", {}, [...remote, local].map((project) => panel(page, project)), manager(page)),
  ];
}
