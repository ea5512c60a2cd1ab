// A scene's marks as plotly.js traces and layout. `scene.py` says what each field means.

const SYMBOLS = { dots: "circle", rings: "circle-open", crosses: "x", diamonds: "diamond" };
const CIRCLE = 24; // sides of a drift circle
const MANY = 1000; // dots in space; more are drawn as squares, which take two triangles each
const DIMMED = 0.22;

/** The marks' points that pass a test. */
function subset(marks, passes) {
  const rows = [];
  for (let i = 0; i < marks.points.length / 3; i++) if (passes(i)) rows.push(i);
  const picked = { ...marks, points: new Float32Array(3 * rows.length) };
  rows.forEach((row, i) => {
    for (let k = 0; k < 3; k++) picked.points[3 * i + k] = marks.points[3 * row + k];
  });
  for (const name of ["size", "item", "other", "ids", "texts"]) {
    const values = marks[name];
    if (values?.length) picked[name] = values.constructor.from(rows, (row) => values[row]);
  }
  return picked;
}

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
  const space = view.axes.length === 3,
    color = colours[marks.colour],
    shape = marks.shape;
  const [x, y, z] = view.axes.map((axis) => coordinate(marks.points, axis));
  // The detector and tags are few, and SVG draws them more finely than WebGL does.
  const type = space ? "scatter3d" : marks.item && shape !== "tags" ? "scattergl" : "scatter";
  const pointable = marks.item && shape !== "circles" && shape !== "tags";
  const common = { type, x, y, z, opacity: marks.opacity, hoverinfo: pointable ? "none" : "skip" };
  if (shape in SYMBOLS) {
    const symbol = space && shape === "dots" && x.length > MANY ? "square" : SYMBOLS[shape];
    const scale = space ? (shape === "crosses" ? 0.4 : shape === "diamonds" ? 0.7 : 1) : 1;
    const size = marks.size.map((value) => scale * value);
    const line = { width: shape === "rings" && !space ? 1 : 0 };
    return { ...common, mode: "markers", marker: { symbol, size, color, opacity: 1, line } };
  }
  if (shape === "tags") {
    const textfont = { color, size: 11, shadow: `0 0 3px ${colours.ground}` };
    const [low, high] = view.ranges[0]; // near an edge, text runs inward
    const inward = (at) =>
      ["right", "center", "center", "center"][
        Math.max(0, Math.floor((5 * (at - low)) / (high - low)))
      ] ?? "left";
    const textposition = space ? "top center" : Array.from(x, (at) => `top ${inward(at)}`);
    return { ...common, mode: "text", text: marks.texts, textposition, textfont };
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

/** What is drawn now: all marks above the cut, or the chosen ones over the dimmed rest. */
function visibleMarks(scene, state) {
  const pt = scene.items.pt,
    chosen = state.chosen,
    rest = [],
    lit = [];
  for (const marks of scene.marks) {
    if (state.hidden.has(marks.kind)) continue;
    if (!marks.item) {
      rest.push(marks);
      continue;
    }
    const curve = !marks.other;
    const cut =
      curve && state.least ? subset(marks, (i) => !(pt[marks.item[i]] < state.least)) : marks;
    if (!chosen.size) {
      rest.push(cut);
      continue;
    }
    if (marks.shape !== "tags") rest.push({ ...cut, opacity: DIMMED * marks.opacity });
    const own = subset(marks, (i) => chosen.has(marks.item[i]) || chosen.has(marks.other?.[i]));
    if (marks.shape in SYMBOLS) own.size = own.size.map((size) => Math.max(size + 1, 3.5));
    else if (curve) own.size = Math.max(own.size, 1.8);
    lit.push({
      ...own,
      opacity: 1,
      lit: true,
      colour: own.colour === "loose" ? "ink" : own.colour,
    });
  }
  return [...rest, ...lit].filter((marks) => marks.points.length);
}

/** A view's ranges, or ones that frame the chosen marks. */
function rangesOf(view, marks) {
  const lit = marks.filter((one) => one.lit);
  const ranges = view.axes.map((axis, k) => {
    let [low, high] = [Infinity, -Infinity];
    for (const one of lit) {
      for (const value of coordinate(one.points, axis)) {
        if (value < low) low = value;
        if (value > high) high = value;
      }
    }
    const [first, last] = view.ranges[k],
      margin = 0.15 * (high - low) + 0.02 * (last - first);
    return [Math.max(first, low - margin), Math.min(last, high + margin)];
  });
  if (!ranges.every(([low, high]) => low < high)) return structuredClone(view.ranges);
  if (!view.equal) return ranges;
  const half = Math.max(...ranges.map(([low, high]) => high - low)) / 2;
  return ranges.map(([low, high]) => [(low + high) / 2 - half, (low + high) / 2 + half]);
}

/** One panel for each side and view. Those of one view zoom together, or stay as in a `kept` layout. */
function figure(scene, state, page, width, height, kept) {
  const colours = page.colours,
    marks = visibleMarks(scene, state),
    data = [],
    drawn = [];
  const views =
    state.view === "All"
      ? scene.views.slice(0, 3)
      : scene.views.filter((v) => v.name === state.view);
  const sides = state.side === "Both" ? Object.keys(scene.sides) : [state.side];
  const [columns, rows] = views.length > 1 ? [views.length, sides.length] : [sides.length, 1];
  const layout = {
    width,
    height,
    margin: { l: 0, r: 0, t: 0, b: 0 },
    showlegend: false,
    annotations: [],
    paper_bgcolor: colours.ground,
    plot_bgcolor: colours.ground,
    hovermode: "closest",
    hoverdistance: 8,
    font: { color: colours.faint, size: 11, family: "system-ui, sans-serif" },
    modebar: { bgcolor: colours.ground, color: colours.frame, activecolor: colours.ink },
  };
  let [scenes, planes] = [0, 0];
  views.forEach((view, v) => {
    const space = view.axes.length === 3,
      ranges = space || state.whole ? view.ranges : rangesOf(view, marks);
    let leader = null;
    sides.forEach((side, s) => {
      const [column, row] = views.length > 1 ? [v, s] : [s, 0];
      const pad = space ? [0, 0, 0, 0] : [60, 12, 40, 30]; // left, right, bottom, top
      const x = [column / columns + pad[0] / width, (column + 1) / columns - pad[1] / width];
      const y = [1 - (row + 1) / rows + pad[2] / height, 1 - row / rows - pad[3] / height];
      const number = space ? ++scenes : ++planes,
        suffix = number > 1 ? number : "";
      const place = space
        ? { scene: `scene${suffix}` }
        : { xaxis: `x${suffix}`, yaxis: `y${suffix}` };
      layout.annotations.push({
        text: `<b>${scene.sides[side]}</b>  ${view.name}`,
        showarrow: false,
        xref: "paper",
        yref: "paper",
        x: x[0] + (space ? 16 / width : 0),
        y: 1 - row / rows - 8 / height,
        xanchor: "left",
        yanchor: "top",
        font: { color: colours.ink, size: 12 },
      });
      if (space) {
        const [xaxis, yaxis, zaxis] = ranges.map((range) => ({
          range,
          visible: false,
          showspikes: false,
        }));
        const shape = ((x[1] - x[0]) * width) / ((y[1] - y[0]) * height);
        const [a, b, c] = view.box,
          far = 0.72 * Math.hypot(a, b, c) * Math.max(1, 1.1 / shape);
        const eye = Object.fromEntries([..."xyz"].map((k, i) => [k, far * page.eye[i]]));
        layout[place.scene] = {
          domain: { x, y },
          xaxis,
          yaxis,
          zaxis,
          camera: state.camera ?? { eye },
          aspectmode: "manual",
          aspectratio: { x: a, y: b, z: c },
          dragmode: "turntable",
        };
      } else {
        ["x", "y"].forEach((k, i) => {
          layout[`${k}axis${suffix}`] = {
            type: "linear",
            domain: i ? y : x,
            anchor: (i ? "x" : "y") + suffix,
            range: [...(kept?.[`${k}axis${suffix}`].range ?? ranges[i])],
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
            ...(leader !== null && { matches: k + leader }),
            ...(i && view.equal && leader === null && { scaleanchor: `x${suffix}` }),
          };
        });
        leader ??= suffix;
      }
      for (const one of marks) {
        if (one.sides.includes(side) && (!one.views.length || one.views.includes(view.name))) {
          data.push({ ...trace(one, view, colours), ...place });
          drawn.push(one);
        }
      }
    });
  });
  return { data, layout, drawn };
}
