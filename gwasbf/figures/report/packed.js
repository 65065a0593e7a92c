// The columns that `packed_columns.py` packed.

const MISSING = 1;

async function unpack(packed) {
  const text = atob(packed),
    zipped = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) zipped[i] = text.charCodeAt(i);
  const stream = new Blob([zipped]).stream().pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  let at = bytes.indexOf(10) + 1;
  const { texts, layout } = JSON.parse(new TextDecoder().decode(bytes.subarray(0, at)));
  const columns = {};
  for (const [name, [length, least, width]] of Object.entries(layout)) {
    const values = (columns[name] = new Float64Array(length).fill(least));
    for (let scale = 1; scale < 256 ** width; scale *= 256, at += length) {
      for (let i = 0; i < length; i++) values[i] += bytes[at + i] * scale;
    }
  }
  return { texts, columns };
}

// A rounded number as a cell: its text, and the key that it sorts by.
function roundedCell(columns, name, row, digits) {
  const first = columns[name][row],
    power = columns[`${name}_power`][row];
  if (first === MISSING) return { text: "NA", key: NaN };
  return { text: decimalText(first, power, digits), key: first * 10 ** (power - digits + 1) };
}
