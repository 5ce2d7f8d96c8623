// Axes on a canvas, sharp at any size and pixel ratio.

const INK = "#1c2330", SOFT = "#586174", FAINT = "#c9ced6";
const TICK_FONT = "11px system-ui, sans-serif", SYMBOL_FONT = "italic 15px Georgia, 'Times New Roman', serif";

function unpack(text, Type = Float32Array) {
  const raw = atob(text), bytes = new Uint8Array(raw.length);
  for (let i = 0; i < raw.length; i++) bytes[i] = raw.charCodeAt(i);
  return new Type(bytes.buffer);
}

// Row `at` of an array of rows of `size`. Between two rows, their blend.
function row(rows, size, at) {
  const k = Math.floor(at), share = at - k, here = rows.subarray(k * size, (k + 1) * size);
  return share ? here.map((x, i) => x + share * (rows[(k + 1) * size + i] - x)) : here;
}

// The ticks of an upright axis, without those whose labels would crowd the one at zero.
function legible(ticks, height) {
  const zero = ticks.find(([, label]) => label === "0");
  return ticks.filter((tick) => !zero || tick === zero || Math.abs(height(tick[0]) - height(zero[0])) > 12);
}

class Axes {
  constructor(canvas, x, y, rightMargin = 8) {
    const ratio = window.devicePixelRatio, width = canvas.clientWidth, height = canvas.clientHeight;
    canvas.width = Math.round(width * ratio);
    canvas.height = Math.round(height * ratio);
    const pen = (this.pen = canvas.getContext("2d"));
    pen.scale(ratio, ratio);
    pen.font = TICK_FONT;
    pen.lineJoin = pen.lineCap = "round";
    const widest = (axis) => Math.max(0, ...axis.ticks.map(([, label]) => pen.measureText(label).width));
    this.left = Math.max(42, widest(y) + (y.label ? 24 : 10));
    this.right = width - rightMargin;
    const slanted = (widest(x) + 4) * x.ticks.length > this.right - this.left;
    this.top = 6;
    this.bottom = height - 34 - (slanted ? 0.6 * widest(x) : 0);
    this.x = (v) => this.left + ((v - x.span[0]) / (x.span[1] - x.span[0])) * (this.right - this.left);
    this.y = (v) => this.bottom - ((v - y.span[0]) / (y.span[1] - y.span[0])) * (this.bottom - this.top);

    this.line([this.left, this.left, this.right], [this.top, this.bottom, this.bottom], SOFT, 1);
    for (const [place, label] of x.ticks) {
      const at = this.x(place);
      this.line([at, at], [this.bottom, this.bottom + 4], SOFT, 1);
      this.text(label, at, this.bottom + 12, slanted ? "right" : "center", SOFT, TICK_FONT, slanted ? -0.6 : 0);
    }
    for (const [place, label] of legible(y.ticks, this.y)) {
      this.line([this.left - 4, this.left], [this.y(place), this.y(place)], SOFT, 1);
      this.text(label, this.left - 6, this.y(place), "right");
    }
    this.text(x.label, (this.left + this.right) / 2, height - 8, "center", INK, x.label.length > 25 ? TICK_FONT : SYMBOL_FONT);
    this.text(y.label, 0, (this.top + this.bottom) / 2, "left", INK, SYMBOL_FONT);
  }

  // From here on, nothing is drawn outside the axes.
  clip() {
    this.pen.beginPath();
    this.pen.rect(this.left, this.top, this.right - this.left, this.bottom - this.top);
    this.pen.clip();
  }

  text(words, x, y, align, colour = SOFT, font = TICK_FONT, angle = 0) {
    const pen = this.pen;
    pen.save();
    Object.assign(pen, { font, fillStyle: colour, textAlign: align, textBaseline: "middle" });
    pen.translate(x, y);
    pen.rotate(angle);
    pen.fillText(words, 0, 0);
    pen.restore();
  }

  line(xs, ys, colour, width) {
    const pen = this.pen;
    pen.beginPath();
    xs.forEach((x, i) => pen.lineTo(x, ys[i]));
    Object.assign(pen, { strokeStyle: colour, lineWidth: width }).stroke();
  }

  dots(xs, ys, colour, radius) {
    const pen = this.pen;
    xs.forEach((x, i) => {
      pen.fillStyle = typeof colour === "string" ? colour : colour(i);
      pen.beginPath();
      pen.arc(x, ys[i], radius, 0, 2 * Math.PI);
      pen.fill();
    });
  }
}
