// The page's library and data, which payload.py packs.

const element = (id) => document.getElementById(id);
const TYPES = { uint8: Uint8Array, float32: Float32Array, float64: Float64Array };

function inflate(id) {
  const text = atob(element(id).textContent), bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
}

const product = (shape) => shape.reduce((a, b) => a * b, 1);

// Plain arrays, nested as `shape` says.
function nested(numbers, [count, ...rest]) {
  if (!rest.length) return Array.from(numbers);
  const size = product(rest);
  return Array.from({ length: count }, (_, k) => nested(numbers.subarray(k * size, (k + 1) * size), rest));
}

class Packed {
  constructor({ offset, type, shape, change }, buffer) {
    Object.assign(this, { shape, change, numbers: new TYPES[type](buffer, offset, product(shape)) });
  }

  at(frame) {
    if (this.change === "none") return nested(this.numbers, this.shape);
    if (this.change === "growing") return nested(this.numbers, this.shape).flatMap((path) => [...path.slice(0, frame + 1), NaN]);
    const shape = this.shape.slice(1), size = product(shape);
    return nested(this.numbers.subarray(frame * size, (frame + 1) * size), shape);
  }
}

// A copy of `item` with each packed array as it is in this frame.
function atFrame(item, frame) {
  if (item instanceof Packed) return item.at(frame);
  if (item?.constructor !== Object) return item;
  return Object.fromEntries(Object.entries(item).map(([key, value]) => [key, atFrame(value, frame)]));
}

async function unpack() {
  const [library, content, buffer] = await Promise.all([
    inflate("library").text(),
    inflate("content").text(),
    inflate("arrays").arrayBuffer(),
  ]);
  document.head.append(Object.assign(document.createElement("script"), { text: library }));
  return JSON.parse(content, (_, item) => (item?.change ? new Packed(item, buffer) : item));
}
