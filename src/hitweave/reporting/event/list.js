// The list beside the figure, and its search.

const HEADINGS = { lost: "Lost", fake: "Fakes", clone: "Clones", unfitted: "Unfitted" };
const [FIRST_ROWS, MORE_ROWS] = [10, 200]; // of each heading: at first, and at each click for more

const element = (id) => document.getElementById(id);
const capital = (text) => text[0].toUpperCase() + text.slice(1);

function make(tag, text, ...children) {
  const node = document.createElement(tag);
  node.append(...children, text);
  return node;
}

function button(text, pressed, onclick, ...children) {
  const node = Object.assign(make("button", text, ...children), { onclick });
  if (pressed !== null) node.setAttribute("aria-pressed", pressed);
  return node;
}

/** The findings and then all other items, by falling pT, each with the words that find it. */
function entriesOf(scene) {
  const { names, notes, pt } = scene.items,
    tags = new Map();
  for (const { texts, item } of scene.marks) texts.forEach((text, i) => tags.set(item?.[i], text));
  const words = (k) => `${names[k]}: ${notes[k]}; ${tags.get(k) ?? ""}`;
  const faults = scene.findings.map((finding) => {
    const { kind, title, reason, items } = finding,
      label = `${kind} ${names[items[0]].split(" ").at(-1)}`;
    return {
      kind,
      title,
      reason,
      finding,
      words: `${label}; ${title}; ${reason}; ${words(items[0])}`,
    };
  });
  const faulty = new Set(scene.findings.map((one) => one.items[0]));
  const others = [...names.keys()].filter((k) => !faulty.has(k));
  others.sort((a, b) => (pt[b] || 0) - (pt[a] || 0));
  const entry = (k) => ({
    kind: "",
    title: capital(names[k]),
    reason: notes[k],
    item: k,
    words: words(k),
  });
  return [...faults, ...others.map(entry)];
}

/** Those with the whole phrase or, if there are none, those with each of its words. */
function matching(entries, phrase) {
  const escaped = (text) => text.replace(/[^\w\s]/g, "\\$&");
  // A number must end where the words do, so that "track 1" finds neither track 12 nor 1.5.
  const pattern = (text) =>
    new RegExp(
      (/^\w/.test(text) ? "\\b" : "") + escaped(text) + (/\d$/.test(text) ? "(?!\\.?\\d)" : ""),
      "i",
    );
  const whole = pattern(phrase),
    found = entries.filter((one) => whole.test(one.words));
  if (found.length) return found;
  // A number stays with the word before it, or "lost 5" would find all that are lost and have 5 hits.
  const parts = phrase.split(/ (?!\d)/).map((word) => pattern(word.replace(/(?<=\w{3})s$/, "")));
  return entries.filter((one) => parts.every((part) => part.test(one.words)));
}

/** `listed` has the number of rows of each heading for which more were asked. */
function drawList(scene, state, { choose, chooseItem }) {
  const phrase = element("search").value.trim().replace(/\s+/g, " ");
  const found = matching((scene.entries ??= entriesOf(scene)), phrase);
  const row = ({ kind, title, reason, finding, item }) => {
    const pressed = finding ? state.finding === finding : state.chosen[0] === item;
    const pick = () =>
      pressed ? choose([]) : finding ? choose(finding.items, finding) : chooseItem(item);
    return Object.assign(button(reason, pressed, pick, make("b", title)), { className: kind });
  };
  const headings = { ...HEADINGS, "": scene.findings.length ? "The rest, by pT" : "By pT" };
  const rows = Object.entries(headings).flatMap(([kind, heading]) => {
    const own = found.filter((one) => one.kind === kind),
      most = state.listed[kind] ?? FIRST_ROWS;
    if (!own.length) return [];
    const isListed = (one, k) => k < most || (one.finding && one.finding === state.finding);
    const more = () => {
      state.listed[kind] = most + MORE_ROWS;
      drawList(scene, state, { choose, chooseItem });
    };
    const rest = own.length - most;
    return [
      make("h2", `${heading} (${own.length})`),
      ...own.filter(isListed).map(row),
      ...(rest > 0 ? [button(`Show ${Math.min(rest, MORE_ROWS)} more`, null, more)] : []),
    ];
  });
  if (phrase && !rows.length) rows.push(make("p", `Nothing in this event matches “${phrase}”.`));
  element("findings").replaceChildren(...rows);
  element("chosen").hidden = !state.chosen.length;
  const { names, notes } = scene.items;
  element("details").replaceChildren(
    ...state.chosen.map((k) => make("p", notes[k], make("b", capital(names[k])))),
  );
  element("details").className = state.finding?.kind ?? "";
}
