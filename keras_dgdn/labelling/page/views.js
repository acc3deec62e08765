// What each view shows. A view takes the page's state and its actions, and gives elements.

import { chart, counted, element, key, listed, percent } from "./parts.js";

const REASONS = {
  random: "Drawn at random, to measure the error.",
  typical: "Like many images that have no label yet.",
  rare: "It may be of your rarest class.",
  unusual: "It is unlike the others.",
  doubtful: "The model is unsure of it.",
  next: "The next image without a label.",
  again: "Back again, since you undid it.",
};
const say = (...children) => element("p", {}, ...children);
const small = (...children) => element("small", {}, ...children);
const bar = (...children) => element("div", { class: "bar" }, ...children);
const accept = (act, words) => element("button", { class: "primary", onclick: () => act.accept() }, key("Enter"), ` ${words}`);

function queue({ screen, status }, act) {
  const [card] = screen.cards;
  if (!card) return [say("No image is left in the queue. Press ", key("K"), " for any that were skipped, or ", key("P"), " for the command that trains a model.")];
  card.picture.onclick = act.enlarge;
  let prompt = [say("Press the key of its class.")];
  if (card.unreadable) {
    prompt = [say("This image cannot be shown. Press ", key("S"), " to skip it.")];
  } else if (!status.classes.length && !card.answer.length) {
    prompt = [say("What is this? Press ", key("N"), ", type a name for its class, and press ", key("Enter"), ".")];
  } else if (status.multi_label) {
    prompt = [accept(act, `${card.guessed ? "Accept the guess:" : "Save as"} ${listed(card.answer)}`), small("A class's key adds it or takes it away.")];
  } else if (card.guessed) {
    prompt = [accept(act, `Accept the guess: ${card.answer[0]} (${percent(card.guess.probability)})`)];
  }
  return [card.picture, element("div", { class: "bar guess" }, ...prompt), say(element("b", { id: "file" }, card.name), " ", small(REASONS[screen.reason]))];
}

function cards({ screen }, act, caption) {
  const words = (card) => {
    if (card.unreadable && !card.was) return "Cannot be read";
    if (card.cleared) return "Label removed";
    if (card.leftOut) return "Skipped";
    return card.changed ? `Now ${listed(card.answer)}` : caption(card);
  };
  const each = screen.cards.map((card, place) => {
    const marks = { card: true, changed: card.changed, "left-out": card.leftOut };
    const attributes = {
      class: Object.keys(marks).filter((name) => marks[name]).join(" "),
      title: card.name,
      tabindex: -1,
      onclick: () => act.mark(place),
      ondblclick: act.enlarge,
    };
    return element("button", attributes, card.picture, element("span", {}, words(card)));
  });
  return element("div", { class: "grid" }, ...each);
}

function pages({ screen }, act) {
  const { start, in_all: all, cards: { length } } = screen;
  const turn = (words, screens, possible) => possible && element("button", { onclick: () => act.turn(screens) }, words);
  return [small(`${start + 1} to ${start + length} of ${all.toLocaleString("en")}.`), turn("Previous", -1, start > 0), turn("Next", 1, start + length < all)];
}

const HOW = "Arrows move, and a class's key corrects the marked image at once.";
const nothing = (state, words) => [say(state.wanted.search ? `No image here has “${state.wanted.search}” in its name.` : words)];

function grid(state, act) {
  const { cards: shown, in_all: all } = state.screen;
  if (!shown.length) return nothing(state, "No unlabeled image is guessed as this class. Guesses start once two classes have a label.");
  const kept = shown.filter((card) => !card.changed && !card.leftOut && !card.unreadable).length;
  const button = accept(act, kept ? `Accept ${kept === 1 ? "this guess" : `these ${kept} guesses`}` : "Go on");
  return [bar(button, small(`${all.toLocaleString("en")} in all. ${HOW} S skips it.`)), cards(state, act, (card) => listed(card.answer))];
}

function review(state, act) {
  const { cards: shown, can_check: canCheck, too_few: tooFew, least_to_check: least } = state.screen;
  if (!canCheck) return [say(`It is too early to tell whether a label is wrong. That takes ${least} labels each of two classes, and the images' features.`)];
  const unchecked = tooFew.length > 0 && say(`These classes have fewer than ${least} labels, which is too few to check: ${tooFew.join(", ")}.`);
  if (!shown.length) return [...nothing(state, `No label${tooFew.length ? " of the larger classes" : ""} looks wrong, though a wrong one can go unseen.`), unchecked];
  const words = `Your other labels suggest another answer for these. Many will be right as they are. ${HOW}`;
  const caption = (card) => `Labeled ${listed(card.answer)}. Looks like ${listed(card.guess.classes)}.`;
  return [bar(accept(act, "Confirm these labels"), small(words)), unchecked, cards(state, act, caption)];
}

function labeled(state, act) {
  if (!state.screen.cards.length) return nothing(state, "No image has such a label yet.");
  return [bar(...pages(state, act), small(`The newest come first. ${HOW}`)), cards(state, act, (card) => listed(card.answer))];
}

function skipped(state, act) {
  if (!state.screen.cards.length) return nothing(state, "No image has been skipped.");
  const words = "A class's key labels the marked image, and S puts it back in the queue.";
  return [bar(...pages(state, act), small(words)), cards(state, act, (card) => (card.broughtBack ? "Back in the queue" : card.name))];
}

function conflicts(state, act) {
  if (!state.screen.cards.length) return [say("No labels disagree any more. Press ", key("Q"), " for the queue.")];
  const row = (card) => {
    const button = (label, words) => element("button", { onclick: () => act.resolve(card, label) }, `${words} ${label || "no label"}`);
    const choice = bar(button(card.was, "Keep"), ...card.rivals.map((label) => button(label, "Change to")));
    return element("div", { class: "conflict" }, card.picture, element("div", {}, element("b", {}, card.name), choice));
  };
  const words = "These images were changed both here and in another program. The table holds the first label until you choose.";
  return [say(words), bar(...pages(state, act)), ...state.screen.cards.map(row)];
}

function byClass(rows) {
  const cells = (tag, ...texts) => element("tr", {}, ...texts.map((text) => element(tag, {}, text)));
  const found = (row) => (row.images ? `${percent(row.recall)} (${row.recall_interval.map(percent).join(" to ")})` : "Unknown");
  const body = rows.map((row) => cells("td", row.name, row.images, found(row)));
  return element("table", {}, cells("th", "Class", "Drawn at random", "Found, with its 95% interval"), ...body);
}

function progress({ screen }) {
  const last = screen.progress?.points.at(-1);
  const estimate = last && [
    element("p", { class: "guess", id: "estimate" }, "The model is wrong for about ", element("b", {}, percent(last.error)),
      ` of the images. With 95% confidence it is ${last.interval.map(percent).join(" to ")}.`),
    small(`This rests on the ${counted(screen.progress.random, "label")} that were drawn at random.`),
    element("div", { class: "bar figures" }, chart(screen.progress.points), byClass(last.classes)),
  ];
  return [
    element("h2", {}, "When to stop"),
    element("p", { id: "advice" }, screen.progress?.advice ?? "There is no estimate until the features are ready."),
    ...(estimate ?? []),
    element("h2", {}, "Then train"),
    say("End this page with Ctrl-C in its terminal, and run:"),
    element("code", {}, screen.command),
  ];
}

export const views = { queue, grid, review, labeled, skipped, conflicts, progress };
