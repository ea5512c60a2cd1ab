// The page around the figure. Text from the data is only ever set as text, never as markup.

const ARRAYS = { f4: Float32Array, i4: Int32Array, i8: BigInt64Array };
const GLYPHS = { dots: "●", rings: "○", crosses: "✖", diamonds: "◆", lines: "━", dashes: "╍" };
const CROWD = 30000; // hits; a larger event opens in one view
const CLICK = 4; // pixels that the pointer may move in one
const CONFIG = {
  scrollZoom: true,
  displaylogo: false,
  showTips: false,
  doubleClick: false,
  plotGlPixelRatio: Math.min(Math.max(devicePixelRatio, 1), 2),
  modeBarButtons: [["zoom2d", "pan2d"]],
};

const plot = element("plot");
const page = JSON.parse(element("data").textContent, (key, value) => {
  if (!value?.dtype) return value;
  const text = atob(value.bytes),
    bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new ARRAYS[value.dtype](bytes.buffer);
});
// `ranges` are those wanted in each flat view, which a panel widens to its own shape.
const state = { hidden: new Set(), ranges: {}, camera: firstCamera(page.eye), dragmode: "zoom" };
const figures = []; // one for each view, so that a change in one does not redraw the others
let scene,
  shown = { marks: [] },
  lit = null,
  panels = [],
  drawing = Promise.resolve();

const sidesShown = () => (state.side === "Both" ? Object.keys(scene.sides) : [state.side]);
const allFit = () =>
  scene.views.length < 2 || fitsAll(scene, sidesShown(), plot.clientWidth, plot.clientHeight);
const viewShown = () => (state.view === "All" && !allFit() ? scene.views[1].name : state.view);

function draw() {
  document.body.ariaBusy = "true";
  const queued = (drawing = drawing
    .then(async () => {
      if (queued !== drawing) return; // a newer request is waiting
      await drawFigures();
      drawOverlay();
      if (queued === drawing) document.body.ariaBusy = "false";
    })
    .catch(reportError));
}

async function drawFigures() {
  const [own, name, sides] = [scene, viewShown(), sidesShown()];
  const least = state.least ?? own.least_pt,
    key = JSON.stringify([page.scenes.indexOf(own), least, ...state.hidden]);
  if (shown.key !== key) {
    const marks = unhidden(own, state).map((one) => aboveCut(one, own.items.pt, least));
    shown = { key, marks: marks.filter((one) => one.points.length) };
  }
  const views = name === "All" ? own.views.slice(0, 3) : own.views.filter((v) => v.name === name);
  const [width, height] = [Math.floor(plot.clientWidth / views.length), plot.clientHeight];
  const drawn = [];
  figures.forEach((figure, k) => (figure.hidden = !views.includes(own.views[k])));
  for (const [column, view] of views.entries()) {
    const figure = (figures[own.views.indexOf(view)] ??= plot.appendChild(make("div", ""))),
      left = column * width;
    const parts = panelsOf(view, sides, left, width, height, views.length > 1);
    drawn.push(...parts.map((panel) => ({ ...panel, figure })));
    Object.assign(figure, { view, className: `js-plotly-plot ${isSpace(view) ? "space" : ""}` });
    figure.style.left = `${left}px`;
    const layout = layoutOf(parts, left, width, height, own, state, page.colours);
    const [content, look] = [key + sides, JSON.stringify(layout)];
    if (figure.content === content && figure.look === look) continue;
    const data =
      figure.content === content ? figure.data : tracesOf(parts, shown.marks, page.colours);
    const isNew = !figure.content;
    Object.assign(figure, { content, look });
    await Plotly.react(figure, data, layout, {
      ...CONFIG,
      displayModeBar: !isSpace(view) && "hover",
    });
    if (isNew) listen(figure);
  }
  panels = drawn;
}

// Only plotly's full layout has the ranges in the middle of a drag.
const rangesOf = ({ _fullLayout: { xaxis, yaxis } }) => [[...xaxis.range], [...yaxis.range]];

function drawOverlay() {
  for (const panel of panels) {
    const seen = isSpace(panel.view)
      ? { camera: state.camera }
      : { ranges: rangesOf(panel.figure) };
    Object.assign(panel, seen, { known: new Map() });
  }
  paintOverlay(element("overlay"), panels, shown.marks, lit, page);
}

function listen(figure) {
  figure.on("plotly_relayouting", drawOverlay);
  figure.on("plotly_relayout", (change) => {
    if (isSpace(figure.view)) return;
    if (change.dragmode) state.dragmode = change.dragmode;
    else state.ranges[figure.view.name] = rangesOf(figure);
    figure.look = null;
    draw();
  });
  figure.on("plotly_doubleclick", () => update({ ranges: {} }));
}

function update(changes = {}) {
  Object.assign(state, changes);
  drawControls();
  draw();
}

function drawControls() {
  const tabs = (key, names, now) =>
    Object.entries(names).map(([value, name]) =>
      button(name, now === value, () => update({ [key]: value })),
    );
  const views = [...(allFit() ? ["All"] : []), ...scene.views.map((view) => view.name)];
  const named = Object.fromEntries(views.map((name) => [name, name]));
  element("views").replaceChildren(...tabs("view", named, viewShown()));
  element("views").hidden = scene.views.length < 2;
  element("sides").replaceChildren(...tabs("side", { Both: "Both", ...scene.sides }, state.side));
  element("sides").hidden = Object.keys(scene.sides).length < 2;
  const parts = scene.marks.filter((marks) => marks.part);
  const legend = {
    ...scene.legend,
    ...Object.fromEntries(parts.map((m) => [m.part, ["ink", [m.other ? "dots" : "lines"]]])),
  };
  element("legend").replaceChildren(
    ...Object.entries(legend).map(([kind, [colour, shapes]]) => {
      const [line, dot] = [["dashes", "lines"], Object.keys(SYMBOLS).reverse()].map(
        (group) => GLYPHS[group.find((shape) => shapes.includes(shape))] ?? "",
      );
      const glyph = make("span", line + dot);
      glyph.style.color = page.colours[colour];
      const toggle = () => {
        state.hidden.delete(kind) || state.hidden.add(kind);
        lit &&= litMarks(scene, state);
        update();
      };
      return button(kind, !state.hidden.has(kind), toggle, glyph);
    }),
  );
}

const list = () => drawList(scene, state, { choose, chooseItem });

/** The first item is the subject, and the flat views close in on it. */
function choose(items, finding) {
  Object.assign(state, { chosen: items, finding });
  lit = items.length ? litMarks(scene, state) : null;
  const flat = lit ? scene.views.filter((view) => !isSpace(view)) : [];
  state.ranges = Object.fromEntries(flat.map((view) => [view.name, framing(view, lit.own)]));
  list();
  draw();
  element("findings").querySelector("[aria-pressed=true]")?.scrollIntoView({ block: "nearest" });
  if (lit) plot.scrollIntoView({ block: "nearest" }); // a narrow page has its list below
}

function chooseItem(item) {
  const finding = scene.findings.find((one) => one.items[0] === item);
  choose(finding?.items ?? [item, scene.items.partner[item]].filter((k) => k >= 0), finding);
}

/** The panel under the pointer, and the pointer's place in the plot. */
function under({ x, y }) {
  const box = plot.getBoundingClientRect();
  [x, y] = [x - box.x, y - box.y];
  return { panel: panels.find((panel) => panel.known && holds(panel, x, y)), x, y };
}

/** What is chosen wins over all that lies near it. */
function pointedAt(event) {
  const { panel, x, y } = under(event);
  for (const candidates of panel ? [lit?.own ?? [], lit?.related ?? [], shown.marks] : []) {
    const { marks, row } = nearest(panel, candidates, x, y) ?? {};
    if (!marks) continue;
    const items = [marks.item[row], marks.other?.[row]].filter((item) => item >= 0);
    if (items[1] === state.chosen[0]) items.reverse();
    const energy = marks.energy ? `: ${Number(marks.energy[row].toPrecision(3))} GeV` : "";
    return { items, lead: marks.ids ? [`${marks.noun} ${marks.ids[row]}${energy}`] : [] };
  }
  return { items: [], lead: [] };
}

function showTip(event) {
  const { items, lead } = pointedAt(event),
    { names, notes } = scene.items,
    tip = element("tip");
  const lines = [...lead, ...items.map((k) => `${capital(names[k])}: ${notes[k]}`)];
  Object.assign(tip, { textContent: lines.join("\n"), hidden: !lines.length });
  const left = Math.max(Math.min(event.x + 14, innerWidth - tip.offsetWidth), 0);
  const isLow = event.y + 14 + tip.offsetHeight > innerHeight;
  const top = isLow ? event.y - 14 - tip.offsetHeight : event.y + 14;
  Object.assign(tip.style, { left: `${left}px`, top: `${top}px` });
}

// The page moves the camera itself, so that both sides and the overlay always have the same one.
const fingers = new Map();
let pressed = null;
const inSpace = (event) => [under(event).panel].find((panel) => panel && isSpace(panel.view));

function moveCamera(camera) {
  state.camera = camera;
  draw();
}

function onDrag(event) {
  const last = fingers.get(event.pointerId);
  if (!last) return;
  const other = [...fingers.values()].find((finger) => finger !== last);
  const from = (finger) => Math.hypot(finger.x - other.x, finger.y - other.y) + 1;
  const { panel, x, y } = last,
    slides = event.shiftKey || event.buttons > 1;
  fingers.set(event.pointerId, { panel, x: event.x, y: event.y });
  if (other) moveCamera(zoomed(state.camera, from(last) / from(event)));
  else moveCamera(dragged(panel, state.camera, event.x - x, event.y - y, slides));
}

function onPress(event) {
  pressed = event.button || event.target.closest(".modebar") ? null : event;
  const panel = inSpace(event);
  if (panel) fingers.set(event.pointerId, { panel, x: event.x, y: event.y });
}

function onRelease(event) {
  fingers.delete(event.pointerId);
  const isClick = pressed && Math.hypot(event.x - pressed.x, event.y - pressed.y) < CLICK;
  const [item] = isClick && event.type === "pointerup" ? pointedAt(event).items : [];
  pressed = null;
  if (item !== undefined && item !== state.chosen[0]) setTimeout(chooseItem, 0, item);
}

function onWheel(event) {
  if (!inSpace(event)) return;
  event.preventDefault();
  moveCamera(zoomed(state.camera, Math.exp(clamp(event.deltaY, -120, 120) / 800)));
}

async function savePicture() {
  const canvas = Object.assign(document.createElement("canvas"), {
    width: 2 * plot.clientWidth,
    height: 2 * plot.clientHeight,
  });
  const pen = canvas.getContext("2d");
  for (const figure of figures.filter((one) => !one.hidden)) {
    const { width, height } = figure.layout;
    const image = new Image();
    image.src = await Plotly.toImage(figure, { width, height, scale: 2 });
    await image.decode();
    pen.drawImage(image, 2 * figure.offsetLeft, 0);
  }
  pen.drawImage(element("overlay"), 0, 0, canvas.width, canvas.height);
  Object.assign(make("a", ""), {
    download: `event-${scene.event_id}.png`,
    href: canvas.toDataURL(),
  }).click();
}

/** The view, the side, the camera and the user's cut stay. The list starts again from its top. */
function open(number) {
  if (!(number in page.scenes)) return;
  scene = page.scenes[number];
  const has = (name) => name === "All" || scene.views.some((view) => view.name === name);
  if (!has(state.view))
    state.view = scene.counts.hits > CROWD ? (scene.views.at(1)?.name ?? "All") : "All";
  if (!(state.side in scene.sides)) state.side = "Both";
  element("least").value = state.least ?? scene.least_pt;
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
  element("search").value = "";
  state.listed = {};
  drawControls();
  choose([]);
  element("findings").scrollTop = 0;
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
element("save").onclick = savePicture;
element("search").oninput = () => {
  list();
  element("findings").scrollTop = 0;
};
element("least").onchange = (event) => update({ least: Number(event.target.value) });
addEventListener("keydown", (event) => {
  if (event.key === "Escape") choose([]);
  else if (event.target.matches("input, select")) return;
  else if (event.key === "ArrowLeft" || event.key === "ArrowRight")
    step(event.key === "ArrowLeft" ? -1 : 1);
});
plot.addEventListener("pointerdown", onPress, true);
plot.addEventListener("wheel", onWheel, { passive: false });
plot.onpointermove = (event) => (event.buttons ? (element("tip").hidden = true) : showTip(event));
plot.onpointerleave = () => (element("tip").hidden = true);
plot.ondblclick = (event) => inSpace(event) && moveCamera(firstCamera(page.eye));
plot.oncontextmenu = (event) => !inSpace(event);
addEventListener("pointermove", onDrag);
addEventListener("pointerup", onRelease);
addEventListener("pointercancel", onRelease);
open(0);
new ResizeObserver(() => requestAnimationFrame(() => update())).observe(plot);
