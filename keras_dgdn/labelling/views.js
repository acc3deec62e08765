// What each view shows. A view takes the page's state and its actions, and gives elements.

import { chart, element, key, listed, percent, picture } from "./parts.js";

const REASONS = {
  random: "Drawn at random, to measure the error.",
  typical: "Like many images that have no label yet.",
  rare: "It may be of your rarest class.",
  unusual: "It is unlike the others.",
  doubtful: "The model is unsure of it.",
  again: "Back again, since you undid it.",
};
const say = (...children) => element("p", {}, ...children);
const accept = (act, words) => element("button", { class: "primary", onclick: act.accept }, key("Enter"), ` ${words}`);

function queue(page, act) {
  const [card] = page.state.cards;
  if (!card) return [say("No image is left in the queue. Press ", key("P"), " for the command that trains a model.")];
  const image = picture(card, 1400, page.heat);
  image.onclick = act.enlarge;
  const bar = element("div", { class: "bar guess" });
  if (!page.state.classes.length) {
    bar.append(say("What is this? Press ", key("N"), ", type a name for its class, and press ", key("Enter"), "."));
  } else if (page.state.multi_label) {
    bar.append(accept(act, `Save as ${listed(card.answer)}`), element("small", {}, "A class's key adds it or takes it away."));
  } else if (card.answer.length) {
    bar.append(accept(act, `Accept the guess: ${card.answer[0]} (${percent(card.guess.probability)})`));
  } else {
    bar.append(say("Press the key of its class."));
  }
  return [image, bar, say(element("b", { id: "file" }, card.name), " ", element("small", {}, REASONS[page.state.reason]))];
}

function cards(page, act, caption) {
  const each = page.state.cards.map((card, place) => {
    const marks = { card: true, current: place === page.place, changed: card.changed, "left-out": card.leftOut };
    const attributes = {
      class: Object.keys(marks).filter((name) => marks[name]).join(" "),
      title: card.name,
      tabindex: -1,
      onclick: () => act.move(place - page.place),
      ondblclick: act.enlarge,
    };
    return element("button", attributes, picture(card, 320, page.heat), element("span", {}, card.leftOut ? "Left out" : caption(card)));
  });
  return element("div", { class: "grid" }, ...each);
}

const HOW = "Arrows move, a class's key corrects the marked image, and S leaves it out.";

function grid(page, act) {
  const names = page.state.classes.map(([name]) => element("option", { value: name }, name));
  const choice = element("select", { "aria-label": "The class to show", onchange: () => act.show(choice.value) }, ...names);
  choice.value = page.shown;
  const kept = page.state.cards.filter((card) => !card.leftOut).length;
  const bar = element("div", { class: "bar" }, element("label", {}, key("C"), " Guessed as ", choice));
  if (!page.state.cards.length) return [bar, say("No unlabeled image is guessed as this class. Guesses start once two classes have a label.")];
  bar.append(accept(act, `Accept these ${kept}`), element("small", {}, `${page.state.waiting.toLocaleString("en")} in all. ${HOW}`));
  return [bar, cards(page, act, (card) => `${card.changed ? "Corrected: " : ""}${listed(card.answer)}`)];
}

function review(page, act) {
  if (!page.state.cards.length) return [say("No label looks wrong.")];
  const words = "Your other labels suggest another answer for these. Many will be right as they are.";
  const caption = (card) => `${card.changed ? "Corrected:" : "Labeled"} ${listed(card.answer)}. Looks like ${listed(card.guess.classes)}.`;
  return [element("div", { class: "bar" }, accept(act, "Save and go on"), element("small", {}, `${words} ${HOW}`)), cards(page, act, caption)];
}

function progress({ state }) {
  const last = state.progress?.points.at(-1);
  const estimate = last && [
    element("p", { class: "guess", id: "estimate" }, "The model is wrong for about ", element("b", {}, percent(last.error)),
      ` of the images. With 95% confidence it is ${last.interval.map(percent).join(" to ")}.`),
    chart(state.progress.points),
    element("small", {}, `This rests on the ${state.progress.random} labels that were drawn at random. The model that you train is often a little better.`),
  ];
  return [
    element("h2", {}, "When to stop"),
    say(state.progress?.advice ?? "There is no estimate until the features are ready."),
    ...(estimate ?? []),
    element("h2", {}, "Then train"),
    say("End this page with Ctrl-C in its terminal, and run:"),
    element("code", {}, state.command),
  ];
}

export const views = { queue, grid, review, progress };
