// All that the page knows. Labels live on the server, and this is only what is being shown.

export const state = {
  // What to ask the server for.
  wanted: { view: "queue", of_class: "", search: "", start: 0 },
  // The server's last word on the classes, the counts and the table.
  status: null,
  // The images on show. Actions on them count only while `screen.open` is true.
  screen: { view: "queue", cards: [], open: false },
  // The place of the marked card, and how many requests are under way or waiting.
  place: 0,
  requests: 0,
  heat: false,
  // How many sentences of the server's news have been dismissed.
  newsRead: 0,
  // Which of the classes that fit a typed name the arrows have marked, if any.
  suggestion: null,
  // The server undoes this tab's own steps, and those from before it opened.
  tab: crypto.randomUUID().slice(0, 8),
  opened: null,
};

export const current = () => state.screen.cards[state.place];
export const classNames = () => state.status?.classes.map(({ name }) => name) ?? [];
