// A scene's marks as plotly.js traces and layout. `scene.py` says what each field means.

const SYMBOLS = { dots: "circle", rings: "circle-open", crosses: "x", diamonds: "diamond" };
const CIRCLE = 24; // sides of a drift circle
const MANY = 1000; // dots in space; more are drawn as squares, which take two triangles each
const MOST_IN_SVG = 30000; // points of the curves of one look
const [LEAST_WIDTH, LEAST_HEIGHT] = [250, 190]; // pixels of a panel, if all views are to be shown
const FLAT_PADS = [60, 12, 40, 30], // left, right, bottom, top
  SPACE_PADS = [0, 0, 0, 24];

const isSpace = (view) => view.axes.length === 3;
const isOn = (marks, { view, side }) =>
  marks.sides.includes(side) && (!marks.views.length || marks.views.includes(view.name));

/** The marks' points that pass a test. */
function subset(marks, passes) {
  const rows = [];
  for (let i = 0; i < marks.points.length / 3; i++) if (passes(i)) rows.push(i);
  const picked = { ...marks, points: new Float32Array(3 * rows.length) };
  rows.forEach((row, i) => {
    for (let k = 0; k < 3; k++) picked.points[3 * i + k] = marks.points[3 * row + k];
  });
  for (const name of ["size", "item", "other", "ids", "texts", "energy"]) {
    const values = marks[name];
    if (values?.length) picked[name] = values.constructor.from(rows, (row) => values[row]);
  }
  return picked;
}

/** Marks have one size, or one for each point. */
const resized = ({ size }, change) => (typeof size === "number" ? change(size) : size.map(change));

function coordinate(points, axis) {
  const values = new Float32Array(points.length / 3);
  for (let i = 0; i < values.length; i++) {
    values[i] = axis < 3 ? points[3 * i + axis] : Math.hypot(points[3 * i], points[3 * i + 1]);
  }
  return values;
}

function around(centres, radii, wave) {
  const values = new Float32Array(centres.length * (CIRCLE + 2)).fill(NaN);
  centres.forEach((centre, i) => {
    for (let k = 0; k <= CIRCLE; k++) {
      values[i * (CIRCLE + 2) + k] = centre + radii[i] * wave((2 * Math.PI * k) / CIRCLE);
    }
  });
  return values;
}

function trace(marks, view, colours) {
  const space = isSpace(view),
    color = colours[marks.colour],
    shape = marks.shape;
  const [x, y, z] = view.axes.map((axis) => coordinate(marks.points, axis));
  // SVG draws lines more finely than WebGL does and, without a graphics card, much sooner.
  const isMany = shape in SYMBOLS || x.length > (shape === "circles" ? MANY : MOST_IN_SVG);
  const type = space ? "scatter3d" : marks.item && isMany ? "scattergl" : "scatter";
  const common = { type, x, y, z, opacity: marks.opacity, hoverinfo: "skip" };
  if (shape in SYMBOLS) {
    const symbol = space && shape === "dots" && x.length > MANY ? "square" : SYMBOLS[shape];
    const scale = space ? (shape === "crosses" ? 0.4 : shape === "diamonds" ? 0.7 : 1) : 1;
    const size = resized(marks, (value) => scale * value);
    const line = { width: shape === "rings" && !space ? 1 : 0 };
    return { ...common, mode: "markers", marker: { symbol, size, color, opacity: 1, line } };
  }
  const lines = { ...common, mode: "lines" };
  if (shape === "areas") return { ...lines, fill: "toself", fillcolor: color, line: { width: 0 } };
  if (shape === "circles") {
    const [cos, sin] = [around(x, marks.size, Math.cos), around(y, marks.size, Math.sin)];
    return { ...lines, x: cos, y: sin, line: { color, width: 0.8 } };
  }
  const dash = shape === "dashes" ? "dash" : "solid";
  return { ...lines, line: { color, dash, width: marks.size * (space ? 1.8 : 1) } };
}

/** The marks that are not hidden in the legend. */
const unhidden = (scene, state) =>
  scene.marks.filter((marks) => !state.hidden.has(marks.kind) && !state.hidden.has(marks.part));

/** The cut on pT takes curves away, and leaves their hits. */
function aboveCut(marks, pt, least) {
  if (!marks.item || marks.other || !least) return marks;
  return subset(marks, (i) => !(pt[marks.item[i]] < least));
}

/** Ranges that frame some marks, within the view's own. */
function framing(view, marks) {
  const ranges = view.axes.map((axis, k) => {
    let [low, high] = [Infinity, -Infinity];
    for (const one of marks) {
      for (const value of coordinate(one.points, axis)) {
        if (value < low) low = value;
        if (value > high) high = value;
      }
    }
    const [first, last] = view.ranges[k],
      margin = 0.15 * (high - low) + 0.02 * (last - first);
    return [Math.max(first, low - margin), Math.min(last, high + margin)];
  });
  return ranges.every(([low, high]) => low < high) ? ranges : view.ranges;
}

/** The least ranges of one scale that fill a box and hold the wanted ones. */
function filling(ranges, { width, height }) {
  const sizes = [width, height],
    scale = Math.max(...ranges.map(([low, high], k) => (high - low) / sizes[k]));
  return ranges.map(([low, high], k) =>
    [-1, 1].map((end) => (low + high + end * scale * sizes[k]) / 2),
  );
}

const fitsAll = (scene, sides, width, height) =>
  width >= LEAST_WIDTH * Math.min(scene.views.length, 3) && height >= LEAST_HEIGHT * sides.length;

/** A panel for each side of one view: stacked, or side by side if that makes them larger. */
function panelsOf(view, sides, left, width, height, stacked) {
  const n = sides.length,
    across = !stacked && Math.min(width / n, height) > Math.min(width, height / n);
  const [wide, high] = across ? [width / n, height] : [width, height / n];
  const pads = isSpace(view) ? SPACE_PADS : FLAT_PADS;
  return sides.map((side, s) => ({
    view,
    side,
    suffix: s ? s + 1 : "",
    left: left + (across ? s * wide : 0) + pads[0],
    top: (across ? 0 : s * high) + pads[3],
    width: Math.max(wide - pads[0] - pads[1], 1),
    height: Math.max(high - pads[2] - pads[3], 1),
  }));
}

function tracesOf(panels, marks, colours) {
  return panels.flatMap((panel) => {
    const { view, suffix } = panel;
    const place = isSpace(view)
      ? { scene: `scene${suffix}` }
      : { xaxis: `x${suffix}`, yaxis: `y${suffix}` };
    const own = marks.filter((one) => one.shape !== "tags" && isOn(one, panel));
    // Plotly leaves out a panel that has no trace.
    const empty = { type: isSpace(view) ? "scatter3d" : "scatter", x: [], y: [], z: [] };
    const traces = own.length ? own.map((one) => trace(one, view, colours)) : [empty];
    return traces.map((one) => ({ ...one, ...place }));
  });
}

/** Of one view, whose figure starts at `left`. Its panels zoom and turn together. */
function layoutOf(panels, left, width, height, scene, state, colours) {
  const layout = {
    width,
    height,
    margin: { l: 0, r: 0, t: 0, b: 0 },
    showlegend: false,
    annotations: [],
    paper_bgcolor: colours.ground,
    plot_bgcolor: colours.ground,
    hovermode: false,
    dragmode: state.dragmode,
    font: { color: colours.faint, size: 11, family: "system-ui, sans-serif" },
    modebar: { bgcolor: colours.ground, color: colours.frame, activecolor: colours.ink },
  };
  for (const panel of panels) {
    const { view, suffix } = panel;
    const x = [0, panel.width].map((at) => (panel.left - left + at) / width);
    const y = [panel.height, 0].map((at) => Math.max(1 - (panel.top + at) / height, 0));
    layout.annotations.push({
      text: `<b>${scene.sides[panel.side]}</b>  ${view.name}`,
      showarrow: false,
      xref: "paper",
      yref: "paper",
      x: x[0] + (isSpace(view) ? 16 / width : 0),
      y: y[1],
      xanchor: "left",
      yanchor: "bottom",
      font: { color: colours.ink, size: 12 },
    });
    if (isSpace(view)) {
      const [xaxis, yaxis, zaxis] = view.ranges.map((range) => ({ range, visible: false }));
      const { eye, centre } = viewpoint(panel, state.camera);
      layout[`scene${suffix}`] = {
        domain: { x, y },
        ...{ xaxis, yaxis, zaxis },
        camera: { eye: named(eye), center: named(centre), up: named([0, 0, 1]) },
        aspectmode: "manual",
        aspectratio: named(view.box),
        hovermode: false,
        dragmode: "turntable",
      };
      continue;
    }
    const wanted = state.ranges[view.name] ?? view.ranges,
      ranges = view.equal ? filling(wanted, panel) : wanted;
    ["x", "y"].forEach((k, i) => {
      layout[`${k}axis${suffix}`] = {
        type: "linear",
        domain: i ? y : x,
        anchor: (i ? "x" : "y") + suffix,
        range: [...ranges[i]],
        title: { text: view.labels[i], standoff: 4 },
        showgrid: false,
        zeroline: false,
        showline: true,
        mirror: true,
        linecolor: colours.frame,
        ticks: "outside",
        ticklen: 3,
        tickcolor: colours.frame,
        exponentformat: "none",
        ...(suffix && { matches: k }),
        ...(i && view.equal && !suffix && { scaleanchor: "x" }),
      };
    });
  }
  return layout;
}

const named = ([x, y, z]) => ({ x, y, z });
