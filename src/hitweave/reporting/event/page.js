// The page around the figure. Text from the data is only ever set as text, never as markup.

const ARRAYS = { f4: Float32Array, i4: Int32Array, i8: BigInt64Array };
const GLYPHS = { dots: "●", rings: "○", crosses: "✖", diamonds: "◆", lines: "━", dashes: "╍" };
const [LISTED, OTHERS] = [200, 30]; // findings and other items; the search reaches the rest
const CROWD = 30000; // hits; a larger event opens in one view
const CONFIG = {
  scrollZoom: true,
  displaylogo: false,
  showTips: false,
  doubleClick: false,
  plotGlPixelRatio: Math.min(Math.max(devicePixelRatio, 1), 2),
  modeBarButtons: [["zoom2d", "pan2d", "toImage"]],
  toImageButtonOptions: { filename: "event", scale: 2 },
};

const element = (id) => document.getElementById(id);
const plot = element("plot");
const page = JSON.parse(element("data").textContent, (key, value) => {
  if (!value?.dtype) return value;
  const text = atob(value.bytes),
    bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new ARRAYS[value.dtype](bytes.buffer);
});
const state = { hidden: new Set(), chosen: new Set(), reframe: true, camera: null };
let scene,
  drawn,
  pointed = null,
  drawing = Promise.resolve();

function make(tag, text, ...children) {
  const node = document.createElement(tag);
  node.append(...children, text);
  return node;
}

function button(text, pressed, onclick, ...children) {
  const node = Object.assign(make("button", text, ...children), { onclick });
  node.setAttribute("aria-pressed", pressed);
  return node;
}

const capital = (text) => text[0].toUpperCase() + text.slice(1);
const described = (item) => `${capital(scene.items.names[item])}: ${scene.items.notes[item]}`;

function draw() {
  drawControls();
  drawList();
  document.body.ariaBusy = "true";
  const queued = (drawing = drawing
    .then(async () => {
      if (queued !== drawing) return; // a newer request is waiting
      const kept = state.reframe ? null : plot.layout;
      const made = figure(scene, state, page, plot.clientWidth, plot.clientHeight, kept);
      state.reframe = false;
      drawn = made.drawn;
      await Plotly.react(plot, made.data, made.layout, CONFIG);
      if (!plot.listening) listen();
      if (queued === drawing) document.body.ariaBusy = "false";
    })
    .catch(reportError));
}

function reset(changes) {
  Object.assign(state, changes, { reframe: true, camera: null });
  draw();
}

function drawControls() {
  const tabs = (key, names) =>
    Object.entries(names).map(([value, name]) =>
      button(name, state[key] === value, () => reset({ [key]: value })),
    );
  const views = ["All", ...scene.views.map((view) => view.name)];
  element("views").replaceChildren(...tabs("view", Object.fromEntries(views.map((v) => [v, v]))));
  element("views").hidden = scene.views.length < 2;
  element("sides").replaceChildren(...tabs("side", { Both: "Both", ...scene.sides }));
  element("sides").hidden = Object.keys(scene.sides).length < 2;
  element("legend").replaceChildren(
    ...Object.entries(scene.legend).map(([kind, [colour, shapes]]) => {
      const [line, dot] = [["dashes", "lines"], Object.keys(SYMBOLS).reverse()].map(
        (group) => GLYPHS[group.find((shape) => shapes.includes(shape))] ?? "",
      );
      const glyph = make("span", line + dot);
      glyph.style.color = page.colours[colour];
      const toggle = () => {
        state.hidden.delete(kind) || state.hidden.add(kind);
        draw();
      };
      return button(kind, !state.hidden.has(kind), toggle, glyph);
    }),
  );
}

function drawList() {
  const words = element("search").value.trim().toLowerCase();
  // A number must end where the words do, so that "track 1" does not find track 12.
  const wanted = new RegExp(
    words.replace(/[^\w\s]/g, "\\$&") + (/\d$/.test(words) ? "\\b" : ""),
    "i",
  );
  const found = scene.findings.filter((one) => wanted.test(one.title) || wanted.test(one.reason));
  const rows = found.slice(0, LISTED).map((one) => {
    const pressed = state.finding === one;
    const pick = () => (pressed ? choose([]) : choose(one.items, one));
    const row = button(one.reason, pressed, pick, make("b", one.title));
    row.className = one.kind;
    return row;
  });
  if (found.length > LISTED) rows.push(`And ${found.length - LISTED} more: search to find them.`);
  const { names, notes, pt } = scene.items,
    faulty = new Set(scene.findings.map((one) => one.items[0]));
  const others = [...names.keys()].filter(
    (k) => !faulty.has(k) && wanted.test(`${names[k]}: ${notes[k]}`),
  );
  const hardest = others.sort((a, b) => (pt[b] || 0) - (pt[a] || 0)).slice(0, OTHERS);
  if (hardest.length) rows.push(make("h2", scene.findings.length ? "The rest, by pT" : "By pT"));
  for (const k of hardest) {
    rows.push(button(notes[k], false, () => chooseItem(k), make("b", capital(names[k]))));
  }
  element("findings").replaceChildren(...rows);
  element("chosen").hidden = !state.chosen.size;
  element("details").replaceChildren(
    ...[...state.chosen].map((k) =>
      make("p", scene.items.notes[k], make("b", capital(scene.items.names[k]))),
    ),
  );
}

function choose(items, finding) {
  Object.assign(state, { chosen: new Set(items), finding, reframe: true, whole: false });
  draw();
  element("findings").querySelector("[aria-pressed=true]")?.scrollIntoView({ block: "nearest" });
}

function chooseItem(item) {
  const finding = scene.findings.find((one) => one.items[0] === item);
  choose(finding?.items ?? [item, scene.items.partner[item]].filter((k) => k >= 0), finding);
}

function listen() {
  plot.listening = true;
  plot.on("plotly_hover", ({ points: [point] }) => {
    const marks = drawn[point.curveNumber],
      i = point.pointNumber;
    if (!marks?.item) return;
    const items = [marks.item[i], marks.other?.[i]].filter((item) => item >= 0);
    const lines = [
      ...(marks.ids ? [`${marks.noun} ${marks.ids[i]}`] : []),
      ...items.map(described),
    ];
    Object.assign(element("tip"), { textContent: lines.join("\n"), hidden: false });
    pointed = items[0] ?? null;
  });
  plot.on("plotly_doubleclick", () => reset({ whole: true }));
  const leave = () => {
    element("tip").hidden = true;
    pointed = null;
  };
  plot.on("plotly_unhover", leave);
  plot.addEventListener("pointerleave", leave);
  // Plotly's own click also fires in space as a drag begins.
  let pressed = null;
  plot.addEventListener("pointerdown", (event) => (pressed = { event, item: pointed }), true);
  addEventListener("pointerup", (event) => {
    const { event: down, item } = pressed ?? {};
    pressed = null;
    if (item != null && Math.hypot(event.x - down.x, event.y - down.y) < 3)
      setTimeout(chooseItem, 0, item);
  });
  plot.on("plotly_relayout", (change) => {
    const turned = ["scene.camera", "scene2.camera"].filter((key) => key in change);
    if (turned.length !== 1) return;
    state.camera = change[turned[0]];
    if (plot.layout.scene2)
      Plotly.relayout(plot, { "scene.camera": state.camera, "scene2.camera": state.camera });
  });
}

function open(number) {
  if (!(number in page.scenes)) return;
  scene = page.scenes[number];
  const has = (name) => name === "All" || scene.views.some((view) => view.name === name);
  if (!has(state.view))
    state.view = scene.counts.hits > CROWD ? (scene.views.at(1)?.name ?? "All") : "All";
  if (!(state.side in scene.sides)) state.side = "Both";
  element("least").value = state.least = scene.least_pt;
  element("cut").hidden = !scene.items.pt.some((pt) => pt > 0);
  element("event").value = number;
  element("previous").disabled = number === 0;
  element("next").disabled = number === page.scenes.length - 1;
  document.title = element("title").textContent = `${scene.source}, event ${scene.event_id}`;
  element("summary").textContent = `${scene.detector}: ${scene.summary}`;
  element("verdict").textContent = scene.findings.length
    ? "What went wrong. Click one to see it."
    : scene.graded
      ? "Nothing is lost, fake or cloned."
      : "Nothing is graded: that takes both truth and a reconstruction.";
  choose([]);
}

const step = (by) => open(Number(element("event").value) + by);
page.scenes.forEach((one, number) => {
  const faults = one.findings.filter((finding) => finding.kind !== "unfitted").length;
  element("event").add(
    new Option(`Event ${one.event_id}${one.graded ? `: ${faults} wrong` : ""}`, number),
  );
});
element("events").hidden = page.scenes.length < 2;
element("event").onchange = () => step(0);
element("previous").onclick = () => step(-1);
element("next").onclick = () => step(1);
element("clear").onclick = () => choose([]);
element("search").oninput = drawList;
element("least").onchange = (event) => {
  state.least = Number(event.target.value);
  draw();
};
addEventListener("keydown", (event) => {
  if (event.key === "Escape") choose([]);
  else if (event.target.matches("input, select")) return;
  else if (event.key === "ArrowLeft" || event.key === "ArrowRight")
    step(event.key === "ArrowLeft" ? -1 : 1);
});
addEventListener("pointermove", ({ x, y }) => {
  const [left, top] = [Math.min(x + 14, innerWidth - 350), y + 14 - (y > innerHeight - 130) * 120];
  Object.assign(element("tip").style, { left: `${left}px`, top: `${top}px` });
});
addEventListener("resize", draw);
open(0);
