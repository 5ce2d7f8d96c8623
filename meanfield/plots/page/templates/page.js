// Putting the page together.

const content = await unpack();
const figures = Object.entries(content.figures).map(([id, spec]) => new Figure(id, spec));
const filmed = figures.filter(({ node }) => node.closest("#film"));
const player = content.film && new Player(content.film, filmed);
const dialog = element("enlarged");

async function drawAll() {
  document.body.ariaBusy = "true";
  await Promise.all(figures.filter((figure) => !filmed.includes(figure)).map((figure) => figure.draw()));
  await player?.show();
  document.body.ariaBusy = "false";
}

// The figure moves into a dialog that fills the screen, and takes the slider with it. Their places keep their size.
function enlarge(figure) {
  const button = figure.node.querySelector(".enlarge");
  const moved = [...(filmed.includes(figure) ? [element("controls")] : []), figure.node];
  const homes = moved.map((node) => node.parentNode);
  for (const home of homes) home.style.height = `${home.offsetHeight}px`;
  const settle = (isEnlarged) => {
    figure.isEnlarged = isEnlarged;
    button.textContent = isEnlarged ? "Close" : "Enlarge";
    button.focus({ preventScroll: true });
    drawAll();
  };
  dialog.onclose = () => {
    homes.forEach((home, k) => home.append(moved[k]));
    for (const home of homes) home.style.height = "";
    settle(false);
  };
  dialog.append(...moved);
  dialog.showModal();
  settle(true);
}

for (const figure of figures) {
  figure.node.querySelector(".enlarge").onclick = () => (figure.isEnlarged ? dialog.close() : enlarge(figure));
  for (const button of figure.node.querySelectorAll("[data-format]")) {
    button.onclick = () => download(figure, button.dataset.format);
  }
}
for (const button of document.querySelectorAll("[data-file]")) {
  button.onclick = () => offerText(button.dataset.file, content.files[button.dataset.file]);
}

const hasResized = ({ chart }) => chart.layout?.width !== chart.clientWidth || chart.layout?.height !== chart.clientHeight;
addEventListener("resize", () => !matchMedia("print").matches && figures.some(hasResized) && drawAll());
addEventListener("pageshow", ({ persisted }) => persisted && drawAll());
addEventListener("beforeprint", () => figures.forEach((figure) => figure.makeScalable()));
addEventListener("afterprint", () => figures.forEach((figure) => figure.makeFixed()));
await drawAll();
