// The controls. `at` counts frames, and lies between two of them only while playing.

const FRAMES_PER_SECOND = 6;
const element = (id) => document.getElementById(id);
const film = JSON.parse(element("film").textContent), last = film.times.length - 1;
for (const j in film.neurons) film.neurons[j] = unpack(film.neurons[j]);
const painters = [
  ...[...document.querySelectorAll(".map canvas")].map((canvas, k) => mapPainter(canvas, film.maps[k], film)),
  ...[...document.querySelectorAll(".curve canvas")].map((canvas, k) => curvePainter(canvas, film.curves[k], film)),
];
let at = 0, request = null;

function show(frame) {
  at = frame;
  const nearest = Math.round(at);
  const layers = Object.fromEntries(["neurons", "trails", "arrows"].map((id) => [id, element(id)?.checked]));
  element("slider").value = nearest;
  element("clock").textContent = `t = ${film.times[nearest]}`;
  element("slider").ariaValueText = element("clock").textContent;
  element("doubt").hidden = film.trusted[Math.ceil(at)];
  for (const paint of painters) paint(at, layers);
}

function pause(frame) {
  cancelAnimationFrame(request);
  request = null;
  element("play").textContent = "Play";
  show(frame);
}

function play() {
  const from = at < last ? at : 0, began = performance.now();
  const step = () => {
    const frame = from + ((performance.now() - began) / 1000) * FRAMES_PER_SECOND;
    if (frame >= last) return pause(last);
    show(frame);
    request = requestAnimationFrame(step);
  };
  element("play").textContent = "Pause";
  step();
}

element("play").onclick = () => (request === null ? play() : pause(Math.round(at)));
element("slider").oninput = (event) => pause(Number(event.target.value));
element("layers").onchange = window.onresize = () => show(at);
for (const map of document.querySelectorAll(".map")) {
  map.onclick = () => {
    map.classList.toggle("large");
    show(at);
  };
}
// The end is the picture that says most to a reader who presses nothing.
show(last);
