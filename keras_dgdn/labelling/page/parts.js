// Small pieces of the page. Every name goes in as text, never as HTML.

export const byId = (id) => document.getElementById(id);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else node.setAttribute(name, value);
  }
  node.append(...children.filter((child) => child || child === 0));
  return node;
}

export const element = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);

const shape = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const key = (name) => element("kbd", {}, name);
export const percent = (share) => `${Math.round(100 * share)}%`;
export const listed = (classes) => classes.join(", ") || "no class";
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

// An image that fits its box and keeps its proportions. Without a side, it has all its pixels.
export function picture(card, side) {
  const image = element("img", { src: `picture/${card.image}${side ? `?side=${side}` : ""}`, alt: card.name, draggable: false });
  return element("div", { class: "picture", "data-image": card.image }, image);
}

// The heat is stretched over the part of a picture's box that the image takes.
export function showHeat(box, shown) {
  const image = box.firstChild;
  if (shown && box.children.length === 1) {
    const heat = element("img", { class: "heat", src: `heat/${box.dataset.image}`, alt: "", draggable: false });
    const place = () => {
      const factor = Math.min(box.clientWidth / image.naturalWidth, box.clientHeight / image.naturalHeight);
      Object.assign(heat.style, { width: `${factor * image.naturalWidth || 0}px`, height: `${factor * image.naturalHeight || 0}px` });
    };
    image.addEventListener("load", place);
    new ResizeObserver(place).observe(box);
    box.append(heat);
  }
  if (box.children.length > 1) box.lastChild.hidden = !shown;
}

// The error and its interval against the number of labels.
export function chart(points) {
  const top = Math.ceil(10 * Math.max(...points.map((point) => point.interval[1]))) / 10;
  const x = (point) => 70 + (500 * point.labels) / points.at(-1).labels;
  const y = (share) => 200 - (185 * share) / top;
  const line = (some, share) => some.map((point) => `${x(point)},${y(share(point))}`).join(" ");
  const words = points.map((point) => `${percent(point.error)} with ${point.labels} labels`).join(", ");
  return shape(
    "svg",
    { viewBox: "0 0 600 245", role: "img", "aria-label": `The error is ${words}.` },
    ...[0, top / 2, top].flatMap((share) => [
      shape("line", { x1: 70, x2: 570, y1: y(share), y2: y(share) }),
      shape("text", { x: 62, y: y(share) + 4, "text-anchor": "end" }, percent(share)),
    ]),
    shape("polygon", { points: `${line(points, (p) => p.interval[0])} ${line([...points].reverse(), (p) => p.interval[1])}` }),
    shape("polyline", { points: line(points, (point) => point.error) }),
    ...points.flatMap((point) => [
      shape("circle", { cx: x(point), cy: y(point.error), r: 4 }),
      shape("text", { x: x(point), y: 218, "text-anchor": "middle" }, String(point.labels)),
    ]),
    shape("text", { x: 320, y: 240, "text-anchor": "middle" }, "Labels"),
    shape("text", { x: -108, y: 16, transform: "rotate(-90)", "text-anchor": "middle" }, "Error"),
  );
}
