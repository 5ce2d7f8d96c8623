// One figure of plotly.py, at a frame and with some layers.

const CONFIG = {
  displaylogo: false,
  showTips: false,
  modeBarButtons: [["zoom2d", "pan2d", "zoomIn2d", "zoomOut2d", "resetScale2d"]],
};
const ZOOMED_TICKS = 5;
const byTouch = matchMedia("(pointer: coarse)").matches;

// Ticks spread evenly over part of an axis that has a knee, with just enough digits to tell them apart.
function ticksWithin([low, high], knee) {
  const value = (k) => knee * Math.sinh(low + ((k + 0.5) / ZOOMED_TICKS) * (high - low));
  const ticks = Array.from({ length: ZOOMED_TICKS }, (_, k) => {
    const unit = 10 ** Math.floor(Math.log10((value(k + 0.5) - value(k - 0.5)) / 2));
    return Number((Math.round(value(k) / unit) * unit).toPrecision(12));
  });
  return { tickvals: ticks.map((tick) => Math.asinh(tick / knee)), ticktext: ticks.map(String) };
}

class Figure {
  constructor(id, spec) {
    this.spec = spec;
    this.node = element(id);
    this.chart = this.node.querySelector(".chart");
    this.isEnlarged = false;
    this.zoomed = {}; // for each axis, what a zoom has changed in its layout
    this.view = { frame: 0, layers: new Set(), time: "", origin: "" };
  }

  // The traces that are shown, with their true numbers.
  get traces() {
    const { frame, layers } = this.view;
    const shown = this.spec.traces.filter(({ layer }) => !layer || layers.has(layer));
    return shown.map(({ frames, ...trace }) => atFrame({ ...trace, ...frames?.[frame] }, frame));
  }

  get data() {
    return this.traces.map((trace) => {
      if (trace.readings) {
        const words = trace.readings.map((reading) => String(Number(reading.toPrecision(2)))); // levels are 3 % apart
        return { ...trace, text: trace.z.map((row) => row.map((level) => words[level])) };
      }
      if (trace.type !== "scatter") return trace;
      const placed = Object.entries(this.spec.knees).map(([axis, knee]) => [axis, trace[axis].map((x) => Math.asinh(x / knee))]);
      return { ...trace, ...Object.fromEntries(placed), customdata: trace.x.map((x, k) => [x, trace.y[k]]) };
    });
  }

  get layout() {
    const layout = structuredClone(this.spec.layout);
    for (const axis in this.zoomed) Object.assign(layout[axis], this.zoomed[axis]);
    // A finger on a figure must scroll the page, unless the figure fills the screen.
    const dragmode = !byTouch ? "zoom" : this.isEnlarged && "pan";
    const size = { width: this.chart.clientWidth, height: this.chart.clientHeight };
    return { ...layout, ...size, dragmode, uirevision: "kept", modebar: { uirevision: `${this.isEnlarged}` } };
  }

  async draw(view = this.view) {
    const isNew = !this.chart.data;
    this.view = view;
    if (this.spec.is_map && view.origin) this.node.querySelector(".origin").textContent = `From ${view.origin}`;
    const shown = { scrollZoom: this.isEnlarged, displayModeBar: this.isEnlarged || "hover" };
    await Plotly.react(this.chart, this.data, this.layout, { ...CONFIG, ...shown });
    if (isNew) this.chart.on("plotly_relayout", () => this.retick());
  }

  // Ticks that were chosen for the whole axis may all lie outside a zoom.
  retick() {
    const before = JSON.stringify(this.zoomed);
    for (const name of ["x", "y"]) {
      const axis = `${name}axis`, whole = this.spec.layout[axis], { range } = this.chart.layout[axis];
      const knee = this.spec.knees[name];
      if (whole.meta !== "numbers") continue;
      if (String(range) === String(whole.range)) delete this.zoomed[axis];
      else this.zoomed[axis] = knee ? ticksWithin(range, knee) : { tickvals: null, ticktext: null };
    }
    if (JSON.stringify(this.zoomed) !== before) this.draw();
  }

  // Paper is narrower than the screen, and there is no time to draw again, so the drawing must scale.
  makeScalable() {
    for (const svg of this.chart.querySelectorAll(".main-svg")) {
      svg.setAttribute("viewBox", `0 0 ${svg.getAttribute("width")} ${svg.getAttribute("height")}`);
    }
  }

  makeFixed() {
    for (const svg of this.chart.querySelectorAll(".main-svg")) svg.removeAttribute("viewBox");
  }
}
