// The enlarged picture, which can be zoomed and moved.

import { byId, picture, showHeat } from "./parts.js";
import { state } from "./state.js";

const frame = byId("large-picture");
const MOST_ZOOM = 64;
const zoom = () => frame.firstChild.clientWidth / frame.clientWidth;

// The point at (x, y) in the frame stays where it is.
export function zoomBy(factor, x = frame.clientWidth / 2, y = frame.clientHeight / 2) {
  const [before, left, top] = [zoom(), frame.scrollLeft, frame.scrollTop];
  const after = Math.min(MOST_ZOOM, Math.max(1, before * factor));
  Object.assign(frame.firstChild.style, { width: `${100 * after}%`, height: `${100 * after}%` });
  frame.scrollTo(((left + x) * after) / before - x, ((top + y) * after) / before - y);
}

export const pan = (right, down) => frame.scrollBy((right * frame.clientWidth) / 5, (down * frame.clientHeight) / 5);
export const closeLarge = () => byId("large").close();

// It opens the picture. Called again, it shows every pixel or comes closer, and then goes back.
export function enlarge(card) {
  if (byId("large").open) {
    const image = frame.querySelector("img");
    const everyPixel = Math.max(image.naturalWidth / frame.clientWidth, image.naturalHeight / frame.clientHeight);
    return zoomBy(zoom() > 1.01 ? 0 : Math.max(2, everyPixel));
  }
  byId("large-name").textContent = card.name;
  frame.replaceChildren(picture(card));
  showHeat(frame.firstChild, state.heat);
  byId("large").showModal();
}

frame.addEventListener("wheel", (event) => {
  event.preventDefault();
  const { left, top } = frame.getBoundingClientRect();
  zoomBy(1.25 ** -Math.sign(event.deltaY), event.clientX - left, event.clientY - top);
}, { passive: false });

frame.onpointerdown = (down) => {
  const [left, top] = [frame.scrollLeft, frame.scrollTop];
  frame.setPointerCapture(down.pointerId);
  frame.onpointermove = (move) => frame.scrollTo(left + down.clientX - move.clientX, top + down.clientY - move.clientY);
};
frame.onlostpointercapture = () => (frame.onpointermove = null);
