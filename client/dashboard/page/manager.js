// The account manager's panel, or the form that joins one.

import {facts, foreign, h, pill} from "./dom.js";
import {moment, sentence} from "./format.js";

async function ask(page, body) {
  page.set({managing: true});
  await page.change("manager", body);
  page.set({managing: false});
}

const field = (label, name, type, autocomplete) =>
  h("label.field", {}, label, h("input", {name, type, autocomplete, required: true}));

function form(page) {
  const submit = ({elements: {url, login, password}}) => {
    ask(page, {action: "join", url: url.value, name: login.value, password: password.value});
    Object.assign(password, {value: ""});
  };
  return h("form.panel.manager", {submit},
    h("div.title", {}, h("h3", {}, "Account manager")),
    h("p.note", {}, "A site such as Science United or BAM! can choose this host's projects."),
    field("Its address", "url", "text", "url"),
    field("Your name or e-mail address there", "login", "text", "username"),
    field("Password", "password", "password", "current-password"),
    h("div.foot", {}, h("div.controls", {},
      h("button", {disabled: page.managing}, page.managing ? "Joining…" : "Join"))));
}

export function manager(page) {
  const joined = page.status.manager;
  if (!joined) return page.unlocked && form(page);
  const {now} = page.timeline;
  const button = (text, click) =>
    h("button", {key: text, disabled: !page.unlocked || page.managing, click}, text);
  const leave = () => {
    if (confirm("Leave the account manager? Its projects stay attached.")) ask(page, {action: "leave"});
  };
  const account = [joined.user_name, joined.team_name].filter(Boolean).join(", ");
  return h("article.panel.manager", {key: "manager"},
    h("div.title", {}, h("h3", {}, foreign(joined.name)),
      pill(joined.problem ? "bad" : "plain", "account manager")),
    h("p.note", {}, foreign(joined.url)),
    joined.problem && h("p.problem", {}, foreign(sentence(joined.problem))),
    facts([
      ["Account", account && foreign(account)],
      ["Last sync", moment(joined.last_sync, now)],
      ["Next sync", joined.next_sync > now ? moment(joined.next_sync, now) : "now"],
    ]),
    joined.messages.map((text) => h("p", {}, foreign(text))),
    h("div.foot", {}, h("div.controls", {},
      button("Sync", () => ask(page, {action: "sync"})), button("Leave", leave))));
}
