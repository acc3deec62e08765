// The page for outlines. Actions reach the server one at a time, in the order in which they were made.

const $ = (id) => document.getElementById(id);
const ERASER = -1;
let state = { image: null, classes: [] };
let brush = 0;
let queue = Promise.resolve();
let waiting = 0; // Actions that the server has not confirmed
let version = 0; // Rises with each confirmed action, so that a late outline is dropped
let stroke = null; // The one under the pointer
const unsaved = new Set();

function complain(text) {
  $("problem").textContent = text;
  $("problem").hidden = !text;
}

function say(text) {
  $("activity").textContent = text;
}

function drawWet() {
  const canvas = $("wet");
  const pen = canvas.getContext("2d");
  [canvas.width, canvas.height] = [canvas.clientWidth, canvas.clientHeight];
  pen.lineCap = pen.lineJoin = "round";
  for (const each of unsaved) {
    if (each.image !== state.image) continue;
    const scale = canvas.width / state.size[1];
    pen.strokeStyle = each.number === ERASER ? "#000" : state.classes[each.number][1];
    pen.lineWidth = 2 * each.radius * scale;
    pen.beginPath();
    for (const [x, y] of [each.points[0], ...each.points]) pen.lineTo(x * scale, y * scale);
    pen.stroke();
  }
}

function fit() {
  if (!state.size) return;
  const [height, width] = state.size;
  const room = $("easel");
  const scale = Math.min(room.offsetWidth / width, room.offsetHeight / height) * $("zoom").value;
  Object.assign($("sheet").style, { width: `${Math.floor(width * scale)}px`, height: `${Math.floor(height * scale)}px` });
  drawWet();
}

function choose(number) {
  brush = number;
  $("eraser").setAttribute("aria-pressed", number === ERASER);
  $("classes").querySelectorAll("button").forEach((each, n) => each.setAttribute("aria-pressed", n === number));
}

function classButton([name, colour], number) {
  const [item, button, key, swatch] = ["li", "button", "kbd", "i"].map((tag) => document.createElement(tag));
  key.textContent = number;
  key.hidden = number > 9;
  swatch.className = "swatch";
  swatch.style.background = colour;
  button.append(key, swatch, number ? name : "Background");
  button.onclick = () => choose(number);
  item.append(button);
  return item;
}

async function showOutline() {
  const asked = version;
  const answer = await fetch(`outline/${state.image}`);
  const picture = await answer.blob();
  if (asked !== version || waiting) return;
  if (!answer.ok) return complain(await picture.text());
  const has = answer.status === 200;
  URL.revokeObjectURL($("outline").src);
  if (has) $("outline").src = URL.createObjectURL(picture);
  $("outline").hidden = !has;
  if (state.locked) say("This mask comes from another program, so the page leaves it as it is.");
  else if (has) say("All is saved. Paint where the outline is wrong, or go on to the next image.");
  else if (state.classes.length < 2) say("Name a class to begin.");
  else say("Paint a stroke on a class, and one on the background.");
}

async function show(next) {
  if (next.image !== state.image) {
    $("picture").src = `picture/${next.image}`;
    $("outline").hidden = true;
  }
  state = next;
  $("file").textContent = state.name;
  $("command").textContent = state.command;
  $("undo").disabled = !state.can_undo;
  $("classes").replaceChildren(...state.classes.map(classButton));
  const options = state.marked.map(([image, name]) => new Option(name, image, false, image === state.image));
  $("marked").replaceChildren(new Option(`${options.length} so far`, ""), ...options);
  choose(brush);
  fit();
  $("strokes").src = `strokes/${state.image}?${++version}`;
  await $("strokes").decode().catch(() => {});
}

// `body` is a function, since an earlier action may yet change the image.
function act(route, body, done = () => {}) {
  waiting += 1;
  say("Working.");
  queue = queue.then(async () => {
    try {
      const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body()) };
      const answer = await fetch(route, request);
      if (!answer.ok) throw new Error(await answer.text());
      await show(await answer.json());
      complain("");
    } catch (error) {
      complain(`That was not saved. ${error instanceof TypeError ? "The program has stopped: start it again." : error.message}`);
    }
    done();
    waiting -= 1;
    if (!waiting && state.image) showOutline().catch(() => say("The program does not answer."));
  });
}

function extend(event) {
  const box = $("wet").getBoundingClientRect();
  const scale = state.size[1] / box.width;
  stroke.points.push([(event.clientX - box.left) * scale, (event.clientY - box.top) * scale]);
  drawWet();
}

$("wet").onpointerdown = (event) => {
  if (event.button || stroke || !state.image || state.locked) return;
  const radius = ($("width").value / 2) * (state.size[1] / $("wet").clientWidth);
  unsaved.add((stroke = { image: state.image, number: brush, radius, points: [] }));
  $("wet").setPointerCapture(event.pointerId);
  $("name").blur();
  extend(event);
};
$("wet").onpointermove = (event) => stroke && extend(event);
$("wet").onpointerup = $("wet").onpointercancel = () => {
  const ended = stroke;
  stroke = null;
  if (ended) act("stroke", () => ended, () => unsaved.delete(ended) && drawWet());
};

const here = () => ({ image: state.image });
$("next").onclick = () => act("next", here);
$("undo").onclick = () => act("undo", here);
$("eraser").onclick = () => choose(ERASER);
$("shown").onchange = () => $("outline").classList.toggle("off", !$("shown").checked);
$("marked").onchange = ({ target: { value } }) => value && act("open", () => ({ image: Number(value) }));
$("zoom").oninput = window.onresize = fit;
$("naming").onsubmit = (event) => {
  const [name, before] = [$("name").value, state.classes.length];
  event.preventDefault();
  $("name").value = "";
  $("name").blur();
  act("class", () => ({ ...here(), name }), () => state.classes.length > before && choose(before));
};
document.onkeydown = (event) => {
  const key = event.key.toLowerCase();
  const plain = !(event.ctrlKey || event.metaKey || event.altKey);
  if (event.target === $("name") || event.repeat || stroke || !(plain || key === "z")) return;
  if (/^\d$/.test(key) && key < state.classes.length) choose(Number(key));
  $({ z: "undo", n: "next", e: "eraser", o: "shown" }[key])?.click();
};
window.onbeforeunload = (event) => unsaved.size ? event.preventDefault() : undefined;
act("next", here);
