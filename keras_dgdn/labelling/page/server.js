// Asking the server. A failure is an error whose message is a sentence for the person.

import { state } from "./state.js";

export async function ask(route, body) {
  const options = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(route, options).catch(() => {
    throw new Error("The program has stopped, so nothing more is saved. Start `dgdn label` again, and open its new address.");
  });
  if (!response.ok) throw Object.assign(new Error(await response.text()), { code: response.status });
  const answer = await response.json();
  // A slow answer must not replace a later one.
  if (!state.status || answer.status.step >= state.status.step) state.status = answer.status;
  state.opened ??= answer.status.step;
  return answer;
}

export const send = (route, view, body) => ask(route, { sender: { tab: state.tab, opened: state.opened, view }, ...body });
