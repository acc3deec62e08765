// Loading a screen of images. An action belongs to the screen on which it was made, so a screen
// opens only once its pictures have been on show for a moment, and closes when it is answered.

import { drawAround, drawScreen, tell } from "./drawing.js";
import { picture } from "./parts.js";
import { ask } from "./server.js";
import { state } from "./state.js";
import { closeLarge } from "./zoom.js";

// Nobody judges an image faster than this, nor a screenful. The second outlasts a double click.
const GLANCE_MS = { one: 250, many: 700 };
let lastRequest = Promise.resolve();

// Requests go one at a time, in the order in which the person made them.
export function inTurn(work, recover = () => []) {
  state.requests += 1;
  drawAround();
  lastRequest = lastRequest.then(async () => {
    try {
      await work();
    } catch (error) {
      await load().catch(() => {});
      tell(error.message, true, ...recover(error));
    }
    state.requests -= 1;
    if (!state.requests) state.screen.open = true;
    drawAround();
  });
}

export function close() {
  state.screen.open = false;
}

const decoded = (card) => card.picture.firstChild.decode().catch(() => (card.unreadable ||= `${card.name} cannot be shown.`));

export async function load(image, failed = null) {
  close();
  const wanted = { ...state.wanted };
  const query = new URLSearchParams({ ...wanted, ...(Number.isInteger(image) && { image }) });
  const screen = { ...(await ask(`screen?${query}`)).screen, view: wanted.view, open: false };
  const alone = screen.view === "queue";
  for (const card of screen.cards) {
    card.picture = picture(card, alone ? 1400 : 320);
    // The answer is what Enter would save, and it is `guessed` until the person changes it.
    card.guessed = Boolean(card.guess && !card.was);
    card.answer = card.guessed ? card.guess.classes : card.classes;
  }
  await Promise.all(screen.cards.map(decoded));
  const [first] = screen.cards;
  if (alone && first?.unreadable && first.image !== failed) {
    tell(`${first.name} cannot be read, so it was passed over. It is among the skipped images.`);
    return load(undefined, first.image);
  }
  if (screen.start !== undefined && wanted.view === state.wanted.view) state.wanted.start = screen.start;
  Object.assign(state, { screen, place: 0 });
  closeLarge();
  drawScreen();
  if (first) await new Promise((resolve) => setTimeout(resolve, alone ? GLANCE_MS.one : GLANCE_MS.many));
}
