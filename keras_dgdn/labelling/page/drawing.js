// Drawing the state. The fields in which a person types are never replaced, and keep the focus.

import { act } from "./actions.js";
import { hint, pick, suggestions } from "./naming.js";
import { byId, counted, element, key, showHeat } from "./parts.js";
import { classNames, current, state } from "./state.js";
import { views } from "./views.js";

export function tell(text, problem = false, ...buttons) {
  byId("message").replaceChildren(text, ...buttons);
  byId("message").classList.toggle("problem", problem);
}

// Elements are replaced only if they differ, so that a click which has begun on one still counts.
function fill(id, children) {
  const html = (nodes) => [...nodes].map((node) => node.outerHTML).join("");
  if (html(byId(id).children) !== html(children)) byId(id).replaceChildren(...children);
}

function notices({ trouble, is_cut, conflicts, news }) {
  const button = (words, onclick) => element("button", { onclick }, words);
  const notice = (kind, ...children) => element("p", { class: kind }, ...children);
  const ways = is_cut ? [button("Put the rows back", () => act.settleCut(true)), button("It is right as it is", () => act.settleCut(false))] : [];
  const unread = news.slice(state.newsRead).slice(-2).join(" ");
  return [
    trouble && notice("problem", trouble, ...ways),
    conflicts && notice("problem", `Two labels disagree for ${counted(conflicts, "image")}.`, button("Choose between them", () => act.go("conflicts"))),
    unread && notice("news", unread, button("OK", act.dismissNews)),
  ].filter(Boolean);
}

function classButtons() {
  const { options, marked } = suggestions();
  return options.map((option, place) => {
    const attributes = { onclick: () => pick(option), title: option.name, "aria-current": place === marked };
    if (state.status.multi_label) attributes["aria-pressed"] = Boolean(current()?.answer.includes(option.name));
    const name = element("span", { class: "name" }, option.isNew ? `New class: ${option.name}` : option.name);
    return element("li", {}, element("button", attributes, option.key && key(option.key.toUpperCase()), name, element("small", {}, option.count)));
  });
}

// All but the images.
export function drawAround() {
  const { status, screen } = state;
  byId("view").setAttribute("aria-busy", state.requests > 0);
  byId("view").classList.toggle("closed", !screen.open);
  if (!status) return;
  for (const tab of document.querySelectorAll("[data-view]")) tab.setAttribute("aria-current", tab.dataset.view === screen.view);
  const heat = document.querySelector("[data-action=heat]");
  heat.hidden = !status.has_heat;
  heat.setAttribute("aria-pressed", state.heat);
  byId("count").textContent = `${status.labeled.toLocaleString("en")} of ${counted(status.images, "image")} labeled, in ${status.table}`;
  byId("activity").textContent = status.activity;
  byId("hint").textContent = hint();
  document.body.classList.toggle("many-classes", status.classes.length > 12);
  fill("notices", notices(status));
  fill("classes", classButtons());
}

function drawFilters() {
  const { view, of_class } = state.screen;
  byId("filters").hidden = !["grid", "review", "labeled", "skipped"].includes(view);
  byId("class-filter").hidden = view === "skipped";
  const names = [...(view === "grid" ? [] : [""]), ...classNames()];
  fill("of-class", names.map((name) => element("option", { value: name }, name || "All classes")));
  byId("of-class").value = of_class ?? "";
  if (document.activeElement !== byId("search")) byId("search").value = state.wanted.search;
}

export function focusScreen() {
  if (document.querySelector("dialog[open]") || document.activeElement.matches("input, select")) return;
  (document.querySelector(".card.current") ?? byId("view")).focus();
}

export function markCard(place) {
  state.place = place;
  for (const [number, card] of document.querySelectorAll(".card").entries()) card.classList.toggle("current", number === place);
  drawAround();
  focusScreen();
}

export function drawScreen() {
  drawFilters();
  byId("view").replaceChildren(...views[state.screen.view](state, act).filter(Boolean));
  for (const box of document.querySelectorAll(".picture")) showHeat(box, state.heat);
  markCard(state.place);
}
