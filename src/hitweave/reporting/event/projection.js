// Where marks lie on the screen, and which of them is under the pointer.

const FIELD_OF_VIEW = Math.PI / 4; // plotly's
const REACH = 8; // pixels from the pointer
const HEAD_START = 4; // pixels: a hit wins over the curve that runs through it

const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
const clamp = (value, low, high) => Math.max(low, Math.min(value, high));

function firstCamera([x, y, z]) {
  const tilt = Math.atan2(z, Math.hypot(x, y));
  return { turn: Math.atan2(y, x), tilt, distance: Math.hypot(x, y, z), centre: [0, 0, 0] };
}

/** A camera's place and axes, in units of the view's box. A narrow panel is seen from further off. */
function viewpoint({ view, width, height }, { turn, tilt, distance, centre }) {
  const far = 0.72 * distance * Math.hypot(...view.box) * Math.max(1, (1.1 * height) / width);
  const [cos, sin] = [Math.cos(turn), Math.sin(turn)];
  const back = [cos * Math.cos(tilt), sin * Math.cos(tilt), Math.sin(tilt)];
  return {
    eye: centre.map((at, k) => at + far * back[k]),
    right: [-sin, cos, 0],
    up: [-cos * Math.sin(tilt), -sin * Math.sin(tilt), Math.cos(tilt)],
    focus: height / 2 / Math.tan(FIELD_OF_VIEW / 2), // pixels
    ...{ centre, back, far },
  };
}

/** The camera after a drag of so many pixels, which turns it or else `slides` it. */
function dragged(panel, camera, dx, dy, slides) {
  if (!slides) {
    const rate = Math.PI / Math.min(panel.width, panel.height);
    return {
      ...camera,
      turn: camera.turn - rate * dx,
      tilt: clamp(camera.tilt + rate * dy, -1.55, 1.55),
    };
  }
  const { right, up, far, focus } = viewpoint(panel, camera);
  const centre = camera.centre.map((at, k) => at + (far / focus) * (dy * up[k] - dx * right[k]));
  return { ...camera, centre };
}

const zoomed = (camera, by) => ({ ...camera, distance: clamp(camera.distance * by, 0.02, 10) });

/** The marks' x and y in pixels, in turn, for a panel that has its `ranges` or its `camera`. */
function onScreen(panel, marks) {
  if (panel.known.has(marks)) return panel.known.get(marks);
  const { view, left, top, width, height } = panel;
  const [a, b, c] = view.axes.map((axis) => coordinate(marks.points, axis));
  const pixels = new Float32Array(2 * a.length);
  if (isSpace(view)) {
    const { eye, right, up, back, focus } = viewpoint(panel, panel.camera);
    const scales = view.ranges.map(([low, high], k) => view.box[k] / (high - low));
    const shifts = view.ranges.map(([low, high], k) => (scales[k] * (low + high)) / 2 + eye[k]);
    for (let i = 0, at = [0, 0, 0]; i < a.length; i++) {
      at[0] = scales[0] * a[i] - shifts[0];
      at[1] = scales[1] * b[i] - shifts[1];
      at[2] = scales[2] * c[i] - shifts[2];
      const depth = -dot(at, back),
        scale = depth > 0.01 ? focus / depth : NaN;
      pixels[2 * i] = left + width / 2 + scale * dot(at, right);
      pixels[2 * i + 1] = top + height / 2 - scale * dot(at, up);
    }
  } else {
    const [[x0, x1], [y0, y1]] = panel.ranges;
    for (let i = 0; i < a.length; i++) {
      pixels[2 * i] = left + (width * (a[i] - x0)) / (x1 - x0);
      pixels[2 * i + 1] = top + (height * (y1 - b[i])) / (y1 - y0);
    }
  }
  panel.known.set(marks, pixels);
  return pixels;
}

const holds = ({ left, top, width, height }, x, y) =>
  x >= left && x <= left + width && y >= top && y <= top + height;

/** The nearest dot or piece of a curve within reach, as its marks and its row in them. */
function nearest(panel, candidates, x, y) {
  let [least, found] = [REACH, null];
  for (const marks of candidates) {
    const isCurve = marks.shape === "lines" || marks.shape === "dashes";
    if (!marks.item || !(isCurve || marks.shape in SYMBOLS) || !isOn(marks, panel)) continue;
    const at = onScreen(panel, marks);
    for (let i = 0; i < at.length - 2 * isCurve; i += 2) {
      let dx = x - at[i],
        dy = y - at[i + 1];
      if (isCurve) {
        const sx = at[i + 2] - at[i],
          sy = at[i + 3] - at[i + 1];
        const share = clamp((dx * sx + dy * sy) / (sx * sx + sy * sy + 1e-9), 0, 1);
        dx -= share * sx;
        dy -= share * sy;
      }
      const gap = Math.sqrt(dx * dx + dy * dy) + isCurve * HEAD_START - HEAD_START / 2;
      if (gap < least) [least, found] = [gap, { marks, row: i / 2 }];
    }
  }
  return found;
}
