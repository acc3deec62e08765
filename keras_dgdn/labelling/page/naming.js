// Finding a class by typing part of its name, or naming a new one.

import { act } from "./actions.js";
import { drawAround, focusScreen, tell } from "./drawing.js";
import { byId } from "./parts.js";
import { current, state } from "./state.js";

const tidy = (name) => name.normalize("NFC").trim().replace(/\s+/g, " ");
const plain = (name) => tidy(name).toLowerCase();

// "scr" means "scratch", and "cra" means "hairline crack". But "1" does not mean "10", and
// "defect" does not mean "no defect".
function means(typed, name) {
  const words = name.split(/[\s_-]+/).slice(1);
  const begins = name.startsWith(typed) || words.some((word) => word.startsWith(typed) && word !== typed);
  return begins && !/\d$/.test(typed);
}

// The classes to list, and the place of the one that Enter gives. It is -1 if that is unclear.
export function suggestions() {
  const name = tidy(byId("name").value);
  const typed = plain(name);
  const found = state.status.classes.filter((each) => plain(each.name).includes(typed));
  if (!typed) return { options: found, marked: -1 };
  const exact = found.findIndex((each) => plain(each.name) === typed);
  const options = exact < 0 ? [...found, { name, isNew: true }] : found;
  const clear = !found.length || (found.length === 1 && means(typed, plain(found[0].name)));
  return { options, marked: state.suggestion ?? (exact < 0 && clear ? 0 : exact) };
}

export function hint() {
  if (!byId("name").value.trim()) return "";
  const { options, marked } = suggestions();
  const option = options[marked];
  if (option?.isNew) return "Enter makes this a new class.";
  const first = option ? `Enter gives “${option.name}”.` : "Choose with the arrows and Enter.";
  return options.at(-1).isNew ? `${first} Shift+Enter makes a new class.` : first;
}

export function stopNaming() {
  byId("name").value = "";
  byId("name").blur();
  state.suggestion = null;
  drawAround();
  focusScreen();
}

export function pick({ name, isNew = false }) {
  if (!state.screen.open) return byId("name").value && tell("The next image is not here yet. Press Enter again once you see it.");
  if (current()) act.choose(name, isNew);
  else if (isNew) act.addClass(name);
  stopNaming();
}

export function onNamingKey(event) {
  if (!state.status || event.isComposing) return;
  const { options, marked } = suggestions();
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (event.key === "Escape") stopNaming();
  if (!(step || event.key === "Enter")) return;
  event.preventDefault();
  if (!byId("name").value.trim()) return;
  if (step) {
    state.suggestion = (Math.max(marked + step, -1) + options.length) % options.length;
    return drawAround();
  }
  const option = (event.shiftKey && options.find((each) => each.isNew)) || options[marked];
  if (option) pick(option);
}
