// What is chosen, and the tags, on a canvas over the figure. So a click redraws little beneath it.

const VEIL = 0.78; // the opacity of the ground over what is not chosen
const TAG_HEIGHT = 14; // pixels
const FAULT_COLOURS = { lost: "yellow", fake: "red", clone: "pink" };

/** Some items with their members, and with the members of those. */
function withMembers(items, members) {
  const all = new Set(items);
  for (const item of all) for (const member of members[item] ?? []) all.add(member);
  return all;
}

/** The marks of what is chosen, and those of what shares in its fault, whose hits are small and grey. */
function litMarks(scene, state) {
  const [subject, ...others] = state.chosen,
    lit = { own: [], related: [] };
  if (subject === undefined) return lit;
  const own = withMembers(state.finding ? [subject] : state.chosen, scene.items.members);
  const related = withMembers(others, scene.items.members),
    fault = FAULT_COLOURS[state.finding?.kind];
  for (const marks of unhidden(scene, state).filter((one) => one.item)) {
    const among = (items, i) => items.has(marks.item[i]) || items.has(marks.other?.[i]);
    const first = subset(marks, (i) => among(own, i)),
      second = subset(marks, (i) => among(related, i) && !among(own, i));
    const isHit = marks.noun === "Hit" && (marks.ids || marks.shape === "circles");
    if (marks.shape in SYMBOLS) {
      const least = isHit ? (marks.shape === "rings" ? 10 : 5.5) : 2;
      first.size = resized(first, (size) => Math.max(size + 1, least));
    } else if (marks.shape !== "circles") first.size = Math.max(marks.size, 2);
    if (isHit) first.colour = fault ?? (marks.colour === "loose" ? "ink" : marks.colour);
    lit.own.push({ ...first, opacity: 1 });
    if (!marks.other) lit.related.push({ ...second, opacity: 0.8 });
    else if (marks.shape === "circles") lit.related.push({ ...second, colour: "plain" });
    else if (marks.shape !== "rings")
      lit.related.push({ ...second, shape: "dots", colour: "plain", size: 3, opacity: 0.8 });
  }
  const some = (list) => list.filter((marks) => marks.points.length);
  return { own: some(lit.own), related: some(lit.related) };
}

function paintMarks(pen, panel, marks, colours) {
  const at = onScreen(panel, marks),
    { shape } = marks;
  const isCurve = shape === "lines" || shape === "dashes";
  pen.globalAlpha = marks.opacity;
  pen.fillStyle = pen.strokeStyle = colours[marks.colour];
  pen.lineWidth = isCurve ? marks.size : shape === "crosses" ? 2 : 1;
  pen.setLineDash(shape === "dashes" ? [7, 5] : []);
  pen.beginPath();
  for (let i = 0; i < at.length / 2; i++) {
    const [x, y] = [at[2 * i], at[2 * i + 1]];
    let r = (marks.size[i] ?? marks.size) / 2;
    if (shape === "circles") r *= (2 * panel.width) / (panel.ranges[0][1] - panel.ranges[0][0]);
    if (isCurve) pen[Number.isFinite(at[2 * i - 2] + at[2 * i - 1]) ? "lineTo" : "moveTo"](x, y);
    else if (shape === "crosses") {
      for (const side of [-r, r]) (pen.moveTo(x - r, y - side), pen.lineTo(x + r, y + side));
    } else if (shape === "diamonds") {
      (pen.moveTo(x + r, y), pen.lineTo(x, y + r), pen.lineTo(x - r, y), pen.lineTo(x, y - r));
    } else (pen.moveTo(x + r, y), pen.arc(x, y, Math.abs(r), 0, 2 * Math.PI));
  }
  if (shape === "dots" || shape === "diamonds") pen.fill();
  else pen.stroke();
}

const overlap = (a, b) =>
  a.left < b.left + b.width &&
  b.left < a.left + a.width &&
  Math.abs(a.top - b.top) < TAG_HEIGHT - 0.1;

/** Each tag takes the nearest free row within the panel, or is left out. Returns their boxes. */
function paintTags(pen, panel, tags, { colours, tagRows }) {
  const taken = [];
  Object.assign(pen, {
    globalAlpha: 1,
    font: "11px system-ui, sans-serif",
    textBaseline: "middle",
  });
  pen.setLineDash([]);
  for (const marks of tags) {
    const at = onScreen(panel, marks);
    marks.texts.forEach((text, i) => {
      const [x, y, width] = [at[2 * i], at[2 * i + 1], pen.measureText(text).width + 4];
      const left = clamp(x - width / 2, panel.left, panel.left + panel.width - width);
      const box = tagRows
        .map((row) => ({ text, row, left, width, top: y - (row + 0.5) * TAG_HEIGHT }))
        .filter(({ top }) => holds(panel, x, top) && holds(panel, x, top + TAG_HEIGHT))
        .find((free) => !taken.some((other) => overlap(free, other)));
      if (!box || !holds(panel, x, y)) return;
      taken.push(box);
      const middle = box.top + TAG_HEIGHT / 2;
      Object.assign(pen, { strokeStyle: colours[marks.colour], lineWidth: 0.5 });
      if (Math.abs(box.row) > 1)
        pen.stroke(new Path2D(`M${x} ${y}V${middle + (Math.sign(box.row) * TAG_HEIGHT) / 2}`));
      Object.assign(pen, { strokeStyle: colours.ground, lineWidth: 3, lineJoin: "round" });
      pen.strokeText(text, left + 2, middle);
      pen.fillStyle = colours[marks.colour];
      pen.fillText(text, left + 2, middle);
    });
  }
  return taken;
}

/** `shown` is all that the figure has, and `lit` is null unless something is chosen. */
function paintOverlay(canvas, panels, shown, lit, page) {
  // This hint keeps the canvas off the graphics card, whose emulation takes ten times as long.
  const pen = canvas.getContext("2d", { willReadFrequently: true }),
    ratio = devicePixelRatio;
  [canvas.width, canvas.height] = [canvas.clientWidth * ratio, canvas.clientHeight * ratio];
  pen.scale(ratio, ratio);
  const frame = shown.filter((marks) => marks.kind === "Detector" && marks.shape !== "areas");
  const isTag = (marks) => marks.shape === "tags";
  for (const panel of panels) {
    const all = lit ? [...frame, ...lit.related, ...lit.own] : shown.filter(isTag);
    const own = all.filter((marks) => isOn(marks, panel)),
      box = new Path2D();
    box.rect(panel.left, panel.top, panel.width, panel.height);
    pen.save();
    pen.clip(box);
    Object.assign(pen, { globalAlpha: VEIL, fillStyle: page.colours.ground });
    if (lit) pen.fill(box);
    for (const marks of own) if (!isTag(marks)) paintMarks(pen, panel, marks, page.colours);
    panel.tags = paintTags(pen, panel, own.filter(isTag), page);
    pen.restore();
  }
}
