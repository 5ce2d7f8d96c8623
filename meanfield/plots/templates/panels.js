// Each painter unpacks a panel's data once, and returns a function that draws it at a frame.

const BAR_MARGIN = 60;

function mapPainter(canvas, panel, film) {
  const paintImage = panel.image && imagePainter(panel.image);
  const points = panel.arrows && unpack(panel.arrows.points), steps = panel.arrows && unpack(panel.arrows.steps);
  const ink = panel.image ? "#fff" : INK;
  return (at, layers) => {
    const axes = new Axes(canvas, panel.x, panel.y, panel.image ? BAR_MARGIN : 8);
    if (panel.image) drawColourBar(axes, panel.image);
    axes.clip();
    if (panel.image) paintImage(axes, at);
    const size = Math.min(1.7, Math.max(0.8, (axes.right - axes.left) / 440));
    const places = (when) => panel.pair.map((j, side) => row(film.neurons[j], film.width, when).map(side ? axes.y : axes.x));
    if (layers.trails) drawTrails(axes, places, at, ink);
    if (layers.arrows) drawArrows(axes, points, row(steps, points.length, at), ink, size);
    if (!layers.neurons) return;
    axes.pen.globalAlpha = 0.85;
    const a = row(film.neurons[0], film.width, at);
    const bySign = (i) => (a[i] < 0 ? film.colours.negative : film.colours.positive);
    axes.dots(...places(at), panel.image ? ink : bySign, panel.image ? 0.45 + 0.55 * size : 0.9 + 0.8 * size);
  };
}

function imagePainter({ levels, size: [width, height], box, palette }) {
  const frames = unpack(levels, Uint8Array), pixels = new ImageData(width, height);
  const colours = new Uint32Array(Uint8Array.from(palette.flat()).buffer), target = new Uint32Array(pixels.data.buffer);
  const sheet = Object.assign(document.createElement("canvas"), { width, height });
  return (axes, at) => {
    row(frames, width * height, at).forEach((level, i) => (target[i] = colours[level]));
    sheet.getContext("2d").putImageData(pixels, 0, 0);
    const pen = axes.pen, [left, right] = box[0].map(axes.x), [bottom, top] = box[1].map(axes.y);
    pen.save();
    pen.imageSmoothingQuality = "high";
    pen.scale(1, -1); // rows run upwards
    pen.drawImage(sheet, left, -bottom, right - left, bottom - top);
    pen.restore();
  };
}

function drawColourBar(axes, { palette, ticks }) {
  const { pen, right, top, bottom } = axes, gradient = pen.createLinearGradient(0, bottom, 0, top);
  palette.forEach(([r, g, b], i) => gradient.addColorStop(i / (palette.length - 1), `rgb(${r},${g},${b})`));
  pen.fillStyle = gradient;
  pen.fillRect(right + 5, top, 8, bottom - top);
  const height = (place) => bottom + place * (top - bottom);
  for (const [place, label] of legible(ticks, height)) {
    const y = height(place);
    axes.line([right + 13, right + 16], [y, y], SOFT, 1);
    axes.text(label, right + 18, y, "left");
  }
}

function drawArrows(axes, points, steps, colour, size) {
  const pen = axes.pen;
  pen.beginPath();
  for (let i = 0; i < points.length; i += 2) {
    const end = (side) => [axes.x(points[i] + side * steps[i]), axes.y(points[i + 1] + side * steps[i + 1])];
    const [x0, y0] = end(-0.5), [x1, y1] = end(0.5), length = Math.hypot(x1 - x0, y1 - y0);
    if (length < 2) continue;
    const angle = Math.atan2(y1 - y0, x1 - x0), head = Math.min(0.45 * length, 4 * size);
    for (const [reach, turn] of [[length, 0], [head, 0.45], [head, -0.45]]) {
      pen.moveTo(x1, y1);
      pen.lineTo(x1 - reach * Math.cos(angle + turn), y1 - reach * Math.sin(angle + turn));
    }
  }
  Object.assign(pen, { globalAlpha: 0.42, strokeStyle: colour, lineWidth: 0.9 }).stroke();
}

function drawTrails(axes, places, at, colour) {
  const path = [...Array(Math.ceil(at)).keys(), at].map(places), count = path[0][0].length;
  axes.pen.globalAlpha = 0.3;
  for (let i = 0; i < count; i += Math.ceil(count / 300)) {
    axes.line(path.map(([xs]) => xs[i]), path.map(([, ys]) => ys[i]), colour, 0.6);
  }
}

const CURVES = {
  values(axes, { frames, target, joined, marked }, xs, at, film) {
    const ys = row(frames, xs.length, at).map(axes.y), blue = film.colours.negative;
    axes.line(xs, target.map(axes.y), FAINT, 5);
    if (joined) axes.line(xs, ys, blue, 1.6);
    if (marked || !joined) axes.dots(xs, ys, blue, marked ? 2.5 : 1.1);
  },

  profile(axes, { frames }, xs, at, film) {
    const ys = row(frames, xs.length, at).map(axes.y), zero = axes.y(0);
    for (const [side, colour] of [[Math.min, film.colours.above], [Math.max, film.colours.below]]) {
      axes.line([xs[0], ...xs, xs.at(-1)], [zero, ...ys.map((y) => side(y, zero)), zero], "transparent", 1);
      Object.assign(axes.pen, { fillStyle: colour }).fill();
    }
    axes.line(xs, ys, INK, 1);
  },

  error(axes, { heights, readings }, xs, at, film) {
    const ys = heights.map(axes.y), k = Math.floor(at), x = row(xs, 1, at), y = row(ys, 1, at);
    const blue = film.colours.negative;
    axes.line(xs, ys, FAINT, 2);
    axes.line([...xs.slice(0, k + 1), ...x], [...ys.slice(0, k + 1), ...y], blue, 2);
    axes.dots(x, y, blue, 4);
    const [corner, side] = heights.at(-1) > heights[0] ? [axes.left + 8, "left"] : [axes.right - 2, "right"];
    axes.text(readings[Math.round(at)], corner, axes.top + 8, side, blue, "600 13px system-ui, sans-serif");
  },
};

function curvePainter(canvas, panel, film) {
  for (const key of ["at", "frames", "target", "heights"]) if (key in panel) panel[key] = unpack(panel[key], Float64Array);
  return (at) => {
    const axes = new Axes(canvas, panel.x, panel.y);
    axes.clip();
    CURVES[panel.kind](axes, panel, panel.at.map(axes.x), at, film);
  };
}
