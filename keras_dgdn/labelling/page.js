// The page's state, and what each key and button does. Only the server's table holds labels.

import { byId, element, key, listed, picture } from "./parts.js";
import { views } from "./views.js";

const CLASS_KEYS = [..."1234567890abdefijklmotvxy"];
const page = { view: "queue", state: null, place: 0, shown: "", heat: false, busy: false, undoing: [] };
const current = () => page.state?.cards[page.place];

async function ask(route, body) {
  const options = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(route, options).catch(() => {
    throw new Error("The program has stopped, so this was not saved. Start `dgdn label` again.");
  });
  const answer = await response.json().catch(() => ({ detail: "The program failed. See its terminal." }));
  if (!response.ok) throw new Error(typeof answer.detail === "string" ? answer.detail : "That was not understood.");
  return answer;
}

function tell(text, problem = false) {
  byId("message").textContent = text;
  byId("message").classList.toggle("problem", problem);
}

function drawStatus(state) {
  const [labeled, images] = [state.labeled, state.images].map((count) => count.toLocaleString("en"));
  byId("count").textContent = `${labeled} of ${images} images labeled, in ${state.table}`;
  byId("activity").textContent = state.activity;
  if (state.restored) tell(`The table was saved without ${state.restored} labels from this page, so they were put back.`, true);
}

function draw() {
  const { state } = page;
  for (const tab of document.querySelectorAll("[data-view]")) tab.setAttribute("aria-current", tab.dataset.view === page.view);
  document.querySelector("[data-action=heat]").setAttribute("aria-pressed", page.heat);
  byId("classes").replaceChildren(...state.classes.map(([name, count], number) => {
    const ticked = state.multi_label && Boolean(current()?.answer.includes(name));
    const attributes = { onclick: () => act.choose(name), ...(state.multi_label && { "aria-pressed": ticked }) };
    const shortcut = CLASS_KEYS[number] && key(CLASS_KEYS[number].toUpperCase());
    return element("li", {}, element("button", attributes, shortcut, element("span", { class: "name" }, name), ticked && "✓ ", element("span", {}, count)));
  }));
  for (const id of ["names", "old"]) byId(id).replaceChildren(...state.classes.map(([name]) => element("option", { value: name }, name)));
  byId("view").replaceChildren(...views[page.view](page, act));
  if (byId("large").open) drawLarge();
  else (document.querySelector(".card.current") ?? byId("view")).focus();
}

function drawLarge() {
  const box = picture(current(), 0, page.heat);
  const image = box.querySelector("img");
  const size = () => Object.assign(box.style, { width: `${image.naturalWidth}px`, height: `${image.naturalHeight}px` });
  if (page.everyPixel) image.addEventListener("load", size);
  box.onclick = act.enlarge;
  byId("large-name").textContent = `${current().name}.`;
  byId("large-picture").replaceChildren(box);
}

async function load(image) {
  const query = new URLSearchParams({ view: page.view, name: page.shown, ...(image !== undefined && { image }) });
  const state = await ask(`state?${query}`);
  if (state.classes.length && !state.classes.some(([name]) => name === page.shown)) {
    page.shown = state.classes[0][0];
    if (page.view === "grid") return load();
  }
  // A guess would sway the labels that are to judge it, so a random image comes without one.
  const guessing = page.view !== "review" && state.reason !== "random";
  for (const card of state.cards) card.answer = card.was || !guessing ? card.classes : (card.guess?.classes ?? []);
  Object.assign(page, { state, place: 0 });
  byId("large").close();
  drawStatus(state);
  draw();
}

// One request at a time. A key that is pressed meanwhile would be for an image not yet seen.
const exclusive = (work) => async (...given) => {
  if (page.busy) return;
  byId("view").setAttribute("aria-busy", (page.busy = true));
  try {
    await work(...given);
  } catch (error) {
    await load().catch(() => {});
    tell(error.message, true);
  }
  byId("view").setAttribute("aria-busy", (page.busy = false));
};

async function save() {
  const { view, state } = page;
  const picked = (card) => ({ queue: card.random || state.reason === "random" ? "random" : "model", grid: "guess", review: card.picked })[view];
  const kept = state.cards.filter((card) => !card.leftOut && (view !== "review" || card.changed));
  const skipped = state.cards.filter((card) => card.leftOut || view === "review").map((card) => card.image);
  const answers = kept.map((card) => ({ image: card.image, classes: card.answer, was: card.was, picked: picked(card) }));
  const { undo } = await ask("labels", answers);
  await ask("skip", { images: skipped, skipped: true });
  page.undoing.push({ undo, skipped, view, image: state.cards[0].image, random: picked(state.cards[0]) === "random" });
  tell(kept.length === 1 ? `Saved ${kept[0].name} as ${listed(kept[0].answer)}.` : `Saved ${kept.length} labels.`);
  await load();
}

async function choose(name) {
  const card = current();
  if (!card) return;
  const others = card.answer.filter((each) => each !== name);
  const toggled = others.length < card.answer.length ? others : [...others, name];
  Object.assign(card, { answer: page.state.multi_label ? toggled : [name], changed: true, leftOut: false });
  if (page.view === "queue" && !page.state.multi_label) await save();
  else draw();
}

const act = {
  choose: exclusive(choose),
  accept: exclusive(async () => {
    const possible = page.state.multi_label ? page.state.classes.length : current()?.answer.length;
    if (current() && possible) await save();
  }),
  add: exclusive(async (typed) => {
    const { name } = await ask("classes", { name: typed });
    page.state.classes = (await ask("state?view=status")).classes;
    await (current() ? choose(name) : load());
  }),
  skip: exclusive(async () => {
    const card = current();
    if (!card) return;
    card.leftOut = !card.leftOut;
    if (page.view !== "queue") return draw();
    await save();
    tell(`Skipped ${card.name}.`);
  }),
  undo: exclusive(async () => {
    const last = page.undoing.pop();
    if (!last) return tell("There is nothing to undo.");
    await ask("labels", last.undo);
    await ask("skip", { images: last.skipped, skipped: false });
    page.view = last.view;
    await load(last.view === "queue" ? last.image : undefined);
    if (last.view === "queue" && current()) current().random = last.random;
    tell("Undone, and saved.");
  }),
  renamed: exclusive(async (old, name) => {
    const { undo } = await ask("rename", { old, new: name });
    page.undoing.push({ undo, skipped: [], view: page.view });
    tell(`Renamed ${old} to ${name}, and saved.`);
    await load();
  }),
  go: exclusive(async (view) => {
    page.view = view;
    await load();
  }),
  show: exclusive(async (name) => {
    Object.assign(page, { view: "grid", shown: name });
    await load();
  }),
  nextClass() {
    const names = page.state.classes.map(([name]) => name);
    act.show(names[(names.indexOf(page.shown) + (page.view === "grid")) % names.length] ?? "");
  },
  move(places) {
    if (!page.state.cards[page.place + places]) return;
    document.querySelector(".card.current")?.classList.remove("current");
    page.place += places;
    if (page.state.multi_label) return draw();
    const card = document.querySelectorAll(".card")[page.place];
    card?.classList.add("current");
    card?.focus();
  },
  enlarge() {
    if (!current()) return;
    page.everyPixel = byId("large").open && !page.everyPixel;
    drawLarge();
    if (!byId("large").open) byId("large").showModal();
  },
  heat() {
    page.heat = !page.heat;
    tell(page.heat ? "Red marks where an image differs most from the folder's others." : "");
    draw();
  },
  rename: () => page.state.classes.length && byId("renaming").showModal(),
  close: () => document.querySelector("dialog[open]").close(),
};

const columns = () => getComputedStyle(document.querySelector(".grid") ?? document.body).gridTemplateColumns.split(" ").length;
const KEYS = {
  q: () => act.go("queue"), g: () => act.go("grid"), w: () => act.go("review"), p: () => act.go("progress"),
  s: act.skip, u: act.undo, z: act.enlarge, h: act.heat, r: act.rename, c: act.nextClass, enter: act.accept,
  n: () => byId("name").focus(),
  arrowleft: () => act.move(-1), arrowright: () => act.move(1), arrowup: () => act.move(-columns()), arrowdown: () => act.move(columns()),
};

document.addEventListener("keydown", (event) => {
  const { target } = event;
  const pressed = /^Digit\d$/.test(event.code) ? event.code.at(-1) : event.key.toLowerCase();
  if (pressed === "escape" && target === byId("name")) byId("view").focus();
  if (!page.state || event.ctrlKey || event.metaKey || event.altKey || target.matches("input, select") || byId("renaming").open) return;
  const moves = pressed.startsWith("arrow");
  if (moves ? byId("large").open : event.repeat) return;
  if (pressed === "enter" && target.matches("button:not(.card)")) return;
  const [name] = page.state.classes[CLASS_KEYS.indexOf(pressed)] ?? [];
  const action = name === undefined ? Object.hasOwn(KEYS, pressed) && KEYS[pressed] : () => act.choose(name);
  if (!action) return;
  event.preventDefault();
  action();
});

for (const button of document.querySelectorAll("[data-view]")) button.onclick = () => act.go(button.dataset.view);
for (const button of document.querySelectorAll("[data-action]")) button.onclick = () => act[button.dataset.action]();
byId("naming").onsubmit = (event) => {
  event.preventDefault();
  if (page.busy || !byId("name").value.trim()) return;
  act.add(byId("name").value);
  event.target.reset();
};
byId("renaming").querySelector("form").onsubmit = (event) => {
  event.preventDefault();
  act.close();
  act.renamed(byId("old").value, byId("new").value);
  event.target.reset();
};
setInterval(() => page.state && !page.busy && ask("state?view=status").then(drawStatus, () => {}), 3000);
act.go("queue");
