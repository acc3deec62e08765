// Joining the keys and the buttons to the actions.

import { act } from "./actions.js";
import { drawAround, focusScreen, tell } from "./drawing.js";
import { onNamingKey } from "./naming.js";
import { byId } from "./parts.js";
import { ask } from "./server.js";
import { state } from "./state.js";
import { pan, zoomBy } from "./zoom.js";

const STATUS_EVERY_MS = 1500;
const VIEW_KEYS = { q: "queue", g: "grid", w: "review", l: "labeled", k: "skipped", p: "progress" };
const ARROWS = { arrowleft: [-1, 0], arrowright: [1, 0], arrowup: [0, -1], arrowdown: [0, 1] };
const KEYS = {
  s: act.skip, u: act.undo, z: act.enlarge, h: act.heat, r: act.editClass, c: act.nextClass,
  enter: act.accept, delete: act.unlabel, backspace: act.unlabel,
  pagedown: () => act.turn(1), pageup: () => act.turn(-1),
  n: () => typeIn("name"), "/": () => typeIn("search"),
};
const ZOOM_KEYS = { "+": 1.5, "=": 1.5, "-": 1 / 1.5 };

function typeIn(id) {
  act.close();
  byId(id).focus();
}

function columns() {
  const grid = document.querySelector(".grid");
  return grid ? getComputedStyle(grid).gridTemplateColumns.split(" ").length : 1;
}

function actionOf(event) {
  const large = byId("large").open;
  if (large && Object.hasOwn(ZOOM_KEYS, event.key)) return () => zoomBy(ZOOM_KEYS[event.key]);
  // The digits work without Shift on any layout, and Shift with a digit may type a slash.
  const pressed = /^Digit\d$/.test(event.code) && event.key !== "/" ? event.code.at(-1) : event.key.toLowerCase();
  if (Object.hasOwn(ARROWS, pressed)) {
    const [right, down] = ARROWS[pressed];
    return () => (large ? pan(right, down) : act.move(right + down * columns()));
  }
  if (event.repeat || (pressed === "enter" && event.target.matches("button:not(.card)"))) return null;
  const owner = state.status.classes.find(({ key }) => key === pressed);
  if (owner) return () => act.choose(owner.name);
  if (Object.hasOwn(VIEW_KEYS, pressed)) return () => act.go(VIEW_KEYS[pressed]);
  return Object.hasOwn(KEYS, pressed) && KEYS[pressed];
}

document.addEventListener("keydown", (event) => {
  const elsewhere = event.target.matches("input, select") || byId("editing").open;
  if (!state.status || elsewhere || event.ctrlKey || event.metaKey || event.altKey) return;
  const action = actionOf(event);
  if (!action) return;
  event.preventDefault();
  action();
});

// The second click of a double click would land on whatever the first one brought up.
document.addEventListener("click", (event) => {
  if (event.detail > 1) event.stopPropagation();
}, true);
// After a click, Enter belongs to the images again and not to the button.
document.addEventListener("click", (event) => event.detail && event.target.closest("button") && focusScreen());

function leaveField(field) {
  field.blur();
  focusScreen();
}

for (const button of document.querySelectorAll("[data-view]")) button.onclick = () => act.go(button.dataset.view);
for (const button of document.querySelectorAll("[data-action]")) button.onclick = () => act[button.dataset.action]();
byId("name").onkeydown = onNamingKey;
byId("name").oninput = () => {
  state.suggestion = null;
  drawAround();
};
byId("of-class").onchange = ({ target }) => {
  act.filter({ of_class: target.value });
  leaveField(target);
};
byId("search").addEventListener("keydown", (event) => event.key === "Escape" && leaveField(event.target));
byId("filters").onsubmit = (event) => {
  event.preventDefault();
  act.filter({ search: byId("search").value });
  leaveField(byId("search"));
};
byId("editing").querySelector("form").onsubmit = (event) => {
  event.preventDefault();
  act.close();
  act.rename(byId("old").value, byId("new").value);
  event.target.reset();
};

// Another program may save the table at any time, and the server looks whenever it is asked.
async function watch() {
  if (!state.requests) await ask("status").then(drawAround, (error) => tell(error.message, true));
  setTimeout(watch, STATUS_EVERY_MS);
}

act.go("queue");
watch();
