// Saving a figure as it is shown, or its numbers.

const SAVED_SIZE = { width: 640, height: 540 }, PNG_SCALE = 3;

function offer(name, href) {
  Object.assign(document.createElement("a"), { download: name, href }).click();
}

function offerText(name, text, type = "text/csv") {
  offer(name, URL.createObjectURL(new Blob([text], { type: `${type};charset=utf-8` })));
}

function csv(rows) {
  const cell = (x) => (typeof x === "string" ? `"${x.replaceAll('"', '""')}"` : Number.isNaN(x) ? "" : x);
  return rows.map((row) => row.map(cell).join(",") + "\n").join("");
}

// A map has a row for each pixel, and curves have one for each point.
function numbersOf(figure) {
  const traces = figure.traces.filter(({ columns }) => columns), [first] = traces;
  if (!first) return [];
  if (first.type === "heatmap") {
    const { x, y, x0, dx, y0, dy, z, readings, columns } = first;
    const value = (level) => (readings ? Number(readings[level].toPrecision(3)) : level);
    return [columns, ...z.flatMap((row, j) => row.map((level, i) => [x?.[i] ?? x0 + i * dx, y?.[j] ?? y0 + j * dy, value(level)]))];
  }
  if (first.marker?.colorbar) return [first.columns, ...first.x.map((x, k) => [x, first.y[k], first.marker.color[k]])];
  const points = traces.flatMap(({ columns: [name], x, y }) => x.map((place, k) => [name, place, y[k]]));
  return [["curve", ...first.columns.slice(1)], ...points.filter(([, x]) => !Number.isNaN(x))];
}

async function download(figure, format) {
  const { time, origin } = figure.view, words = figure.node.querySelector("h3").textContent;
  const name = `${words} ${time}`.replace(/[^\p{L}\p{N}.]+/gu, " ").trim().replaceAll(" ", "-") + `.${format}`;
  if (format === "csv") return offerText(name, csv(numbersOf(figure)));
  // The picture leaves its page, so it carries its title, its time and its source.
  const text = [figure.spec.title, time, figure.spec.is_map && origin].filter(Boolean).join(", ");
  const layout = { ...structuredClone(figure.chart.layout), ...SAVED_SIZE, title: { text, font: { size: 14 } } };
  layout.margin.t = 44;
  const image = { format, ...SAVED_SIZE, scale: format === "png" ? PNG_SCALE : 1, imageDataOnly: format === "svg" };
  const made = await Plotly.toImage({ data: figure.data, layout }, image);
  if (format === "svg") offerText(name, made, "image/svg+xml");
  else offer(name, made);
}
