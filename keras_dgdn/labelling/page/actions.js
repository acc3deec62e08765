// What each key and button does.

import { drawAround, drawScreen, markCard, tell } from "./drawing.js";
import { byId, element } from "./parts.js";
import { close, inTurn, load } from "./screen.js";
import { ask, send } from "./server.js";
import { classNames, current, state } from "./state.js";
import { enlarge } from "./zoom.js";

// A step after which another screen is shown.
function answerScreen(route, body) {
  const { view } = state.screen;
  close();
  inTurn(async () => {
    tell(`${(await send(route, view, body())).did}.`);
    await load();
  });
}

// A step that changes one card at once, and leaves the screen open for the next.
function changeCard(card, changes, route, body) {
  const { view } = state.screen;
  Object.assign(card, changes);
  drawScreen();
  inTurn(async () => {
    const { did, labels } = await send(route, view, body());
    card.was = labels[card.image] ?? card.was;
    tell(`${did}.`);
  });
}

// An action on the marked image, which is ignored unless the person can have seen that image.
const onCard = (action) => (...given) => {
  const card = current();
  if (card && state.screen.open && state.screen.view !== "conflicts") action(card, ...given);
};

const answerOf = ({ image, was, answer, guessed }) => ({ image, was, classes: answer, accepted: guessed });

function label(card, classes, newClass = "") {
  const body = () => ({ answers: [{ image: card.image, was: card.was, classes }], new_class: newClass });
  if (state.screen.view === "queue") return answerScreen("labels", body);
  changeCard(card, { answer: classes ?? [], guessed: false, changed: true, leftOut: false, cleared: !classes }, "labels", body);
}

function choose(card, name, isNew = false) {
  if (card.unreadable && !card.was) return;
  if (!state.status.multi_label) return label(card, [name], isNew ? name : "");
  const others = card.answer.filter((each) => each !== name);
  const answer = others.length < card.answer.length ? others : [...others, name];
  if (state.screen.view !== "queue") return label(card, answer, isNew ? name : "");
  // In the queue, several classes are ticked first and then saved with Enter.
  if (isNew) return changeCard(card, { answer, guessed: false }, "labels", () => ({ answers: [], new_class: name }));
  Object.assign(card, { answer, guessed: false });
  drawScreen();
}

function accept(card) {
  const { view, cards } = state.screen;
  const untouched = cards.filter((each) => !each.changed && !each.leftOut && !each.unreadable);
  if (view === "queue" && !card.unreadable && (state.status.multi_label ? classNames().length : card.answer.length)) {
    answerScreen("labels", () => ({ answers: [answerOf(card)] }));
  } else if (["grid", "review"].includes(view) && !untouched.length) {
    show({});
  } else if (view === "grid") {
    answerScreen("labels", () => ({ answers: untouched.map(answerOf) }));
  } else if (view === "review") {
    answerScreen("marks", () => ({ images: cards.filter((each) => !each.cleared).map((each) => each.image), word: "checked" }));
  }
}

function skip(card) {
  const { view } = state.screen;
  const body = (word) => () => ({ images: [card.image], word });
  if (view === "queue") return answerScreen("marks", body("skipped"));
  if (card.was || card.changed) return tell("This image has a label. Del removes it.");
  const skipped = view === "skipped" ? Boolean(card.broughtBack) : !card.leftOut;
  const changes = view === "skipped" ? { broughtBack: !skipped } : { leftOut: skipped };
  changeCard(card, changes, "marks", body(skipped ? "skipped" : null));
}

function show(wanted) {
  close();
  Object.assign(state.wanted, wanted);
  inTurn(load);
}

function undo(passOver = false) {
  close();
  const offer = ({ code }) => (code === 412 ? [element("button", { onclick: () => undo(true) }, "Pass over this step")] : []);
  inTurn(async () => {
    const { did, view, image } = await send("undo", state.screen.view, { pass_over: passOver });
    tell(`${did}.`);
    state.wanted.view = view;
    await load(view === "queue" ? image : undefined);
  }, offer);
}

export const act = {
  choose: onCard(choose),
  accept: onCard(accept),
  skip: onCard(skip),
  unlabel: onCard((card) => (card.was || card.changed) && label(card, null)),
  resolve: (card, chosen) => state.screen.open && answerScreen("resolve", () => ({ image: card.image, was: card.was, label: chosen })),
  addClass: (name) => answerScreen("labels", () => ({ answers: [], new_class: name })),
  undo: () => undo(),
  go(view) {
    if (view === "progress") byId("view").replaceChildren(element("p", {}, "Estimating the error, which takes a few seconds…"));
    show({ view, of_class: "", search: "", start: 0 });
  },
  filter: (wanted) => show({ ...wanted, start: 0 }),
  turn: (screens) => state.screen.in_all && show({ start: Math.max(0, state.wanted.start + 24 * screens) }),
  nextClass() {
    const filters = ["grid", "review", "labeled"].includes(state.wanted.view);
    const names = [...(filters && state.wanted.view !== "grid" ? [""] : []), ...classNames()];
    const place = filters ? names.indexOf(state.wanted.of_class || (state.screen.of_class ?? "")) + 1 : 0;
    show({ view: filters ? state.wanted.view : "grid", of_class: names[place % names.length] ?? "", start: 0 });
  },
  mark: markCard,
  move(places) {
    if (state.screen.cards[state.place + places]) markCard(state.place + places);
  },
  enlarge: () => current() && enlarge(current()),
  heat() {
    if (!state.status.has_heat) return;
    state.heat = !state.heat;
    tell(state.heat ? "Red marks where an image differs most from the folder's others." : "");
    drawScreen();
  },
  editClass() {
    const options = () => classNames().map((name) => element("option", { value: name }, name));
    for (const id of ["names", "old"]) byId(id).replaceChildren(...options());
    if (classNames().length) byId("editing").showModal();
  },
  rename: (old, name) => answerScreen("rename", () => ({ old, new: name })),
  removeClass() {
    const name = byId("old").value;
    act.close();
    answerScreen("remove", () => ({ name }));
  },
  settleCut: (putBack) => inTurn(() => ask("cut", { put_back: putBack })),
  dismissNews() {
    state.newsRead = state.status.news.length;
    drawAround();
  },
  close: () => document.querySelector("dialog[open]")?.close(),
};
