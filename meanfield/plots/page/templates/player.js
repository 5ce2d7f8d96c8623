// The slider and the switches. They are the only state, and the browser's history keeps a copy for Back.

const FRAME_MILLISECONDS = 125;

class Player {
  constructor(film, figures) {
    Object.assign(this, { film, figures, slider: element("slider"), isPlaying: false, drawing: null, isStale: false });
    this.controls = [...element("controls").querySelectorAll("input, select")];
    for (const control of this.controls) {
      const key = control.type === "checkbox" ? "checked" : "value";
      control[key] = history.state?.[control.id] ?? control[key];
      control.addEventListener("input", () => this.show());
      control.addEventListener("change", () => this.remember());
    }
    this.slider.addEventListener("input", () => (this.isPlaying = false));
    element("play").onclick = () => (this.isPlaying ? (this.isPlaying = false) : this.play());
  }

  remember() {
    const state = this.controls.map((control) => [control.id, control.type === "checkbox" ? control.checked : control.value]);
    history.replaceState(Object.fromEntries(state), "");
  }

  get view() {
    const { best, origins, times, trusted } = this.film, frame = Number(this.slider.value);
    const source = element("source")?.value || best?.[frame];
    const layers = new Set([source, ...this.controls.filter(({ checked }) => checked).map(({ id }) => id)]);
    const time = `t = ${times[frame]}${trusted[frame] ? "" : " (unresolved)"}`;
    return { frame, layers, time, origin: origins[source]?.[frame] };
  }

  // The slider can move faster than figures are drawn, so positions that it has already left are skipped.
  show() {
    this.isStale = true;
    document.body.ariaBusy = "true";
    return (this.drawing ??= this.catchUp());
  }

  async catchUp() {
    while (this.isStale) {
      await new Promise((resume) => setTimeout(resume));
      this.isStale = false;
      const view = this.view, enlarged = this.figures.filter(({ isEnlarged }) => isEnlarged);
      this.write(view.frame);
      await Promise.all((enlarged.length ? enlarged : this.figures).map((figure) => figure.draw(view)));
    }
    this.drawing = null;
    document.body.ariaBusy = "false";
  }

  write(frame) {
    const { times, trusted, table, actions } = this.film;
    for (const clock of document.querySelectorAll(".clock")) clock.textContent = `t = ${times[frame]}`;
    this.slider.ariaValueText = `t = ${times[frame]}`;
    element("doubt").hidden = trusted[frame];
    for (const [name, numbers] of Object.entries(atFrame(table, frame))) {
      const words = (x) => (name === "action" ? actions[x] : String(Number(x.toPrecision(5))));
      document.querySelectorAll(`#states .${name}`).forEach((cell, k) => (cell.textContent = words(numbers[k])));
    }
  }

  async play() {
    const button = element("play"), last = Number(this.slider.max);
    if (button.textContent === "Pause") return; // the last frame of an earlier press is still being drawn
    this.isPlaying = true;
    button.textContent = "Pause";
    for (let frame = (Number(this.slider.value) + 1) % (last + 1); this.isPlaying && frame <= last; frame++) {
      this.slider.value = frame;
      await Promise.all([this.show(), new Promise((resume) => setTimeout(resume, FRAME_MILLISECONDS))]);
    }
    this.isPlaying = false;
    button.textContent = "Play";
    this.remember();
  }
}
