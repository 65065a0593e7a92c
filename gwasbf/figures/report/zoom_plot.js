// Draws a stretch of a locus, in screen pixels, so that its text keeps its size on a phone.
// The drawing has its own styles, title and key, so that it can be saved as it is.

const COLOURS = ["#D55E00", "#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"];
const SHAPES = [
  "M0-6L6 0L0 6L-6 0Z",
  "M-4-4H4V4H-4Z",
  "M0-6L5.5 4H-5.5Z",
  "M0 6L5.5-4H-5.5Z",
  "M-2-6H2V-2H6V2H2V6H-2V2H-6V-2H-2Z",
];
const DOT = "M-3 0a3 3 0 1 0 6 0a3 3 0 1 0-6 0";
const LABELS = { strength: "−log₁₀ p", log10_bf: "log₁₀ Bayes factor", pip: "PIP" };
const INK = "#222",
  LEFT = 52,
  MARGIN = 14,
  LETTER = 7,
  LINE = 18;

function ticks(low, high, count) {
  const power = 10 ** Math.floor(Math.log10((high - low) / count));
  const step =
    power * [1, 2, 5, 10].find(factor => (high - low) / (factor * power) <= count + 1e-9);
  const values = [];
  for (let i = Math.ceil(low / step); i * step <= high; i++)
    values.push(+(i * step).toPrecision(12));
  return values;
}

function marker(parent, set, x, y) {
  const style =
    set === null
      ? { d: DOT, fill: "#8a8a8a", "fill-opacity": 0.7 }
      : {
          d: SHAPES[set % SHAPES.length],
          fill: COLOURS[set % COLOURS.length],
          stroke: "#fff",
          "stroke-width": 0.6,
        };
  return add(parent, "path", { ...style, transform: `translate(${x.toFixed(1)} ${y.toFixed(1)})` });
}

function describe(locus, i) {
  const known = name => (locus[name][i] ?? null) !== null;
  const parts = [locus.snp[i], `${locus.chrom}:${withCommas(locus.pos[i])}`];
  if (known("strength")) parts.push(`p = ${pText(locus.strength[i])}`);
  if (known("log10_bf")) parts.push(`log₁₀ BF = ${locus.log10_bf[i]}`);
  if (known("pip")) parts.push(`PIP ${shareText(locus.pip[i])}`);
  if (known("set")) parts.push(locus.sets[locus.set[i]].split(":")[0].toLowerCase());
  return parts;
}

function isLead(locus, i) {
  return locus.pos[i] === locus.lead.pos && locus.snp[i] === locus.lead.snp;
}

class ZoomPlot {
  constructor(svg, { locus, measure, start, end }, width) {
    Object.assign(this, { svg, locus, start, end, width, right: width - MARGIN, marks: [] });
    svg.replaceChildren();
    add(svg, "rect", { width: "100%", height: "100%", fill: "#fff" });
    let bottom = this.heading([`${locus.trait}:`, ...locus.title.split(" ")]);
    [measure, "pip"]
      .filter(name => locus[name].length)
      .forEach((name, row) => {
        this.panel(name, bottom + 20, (bottom += row ? 130 : Math.min(250, 0.6 * width)), !row);
      });
    this.height = this.key(this.positions(bottom)) + 8;
    const attributes = {
      viewBox: `0 0 ${width} ${this.height}`,
      "font-size": 12,
      "font-family": "sans-serif",
      fill: INK,
    };
    for (const [name, value] of Object.entries(attributes)) svg.setAttribute(name, value);
  }

  x(position) {
    return (
      LEFT + 8 + ((position - this.start) / (this.end - this.start)) * (this.right - LEFT - 16)
    );
  }

  position(x) {
    const share = (x - this.x(this.start)) / (this.x(this.end) - this.x(this.start));
    return this.start + Math.min(Math.max(share, 0), 1) * (this.end - this.start);
  }

  heading(words) {
    const lines = [""];
    for (const word of words) {
      if (lines.at(-1) && (lines.at(-1) + word).length * (LETTER + 1) > this.width) lines.push("");
      lines[lines.length - 1] += `${word} `;
    }
    const group = add(this.svg, "g", { class: "heading", "font-weight": "bold", "font-size": 13 });
    lines.forEach((line, row) => add(group, "text", { x: 2, y: 14 + row * LINE }, line.trim()));
    return lines.length * LINE;
  }

  panel(measure, top, bottom, namesLead) {
    const { locus, svg, right } = this,
      values = locus[measure],
      line = locus.lines[measure] ?? null;
    const low = values.reduce((a, b) => Math.min(a, b), 0);
    const high = 1.08 * values.reduce((a, b) => Math.max(a, b), Math.max(line, 1));
    const y = value => bottom - 6 - ((value - low) / (high - low)) * (bottom - top - 6);
    for (const value of ticks(low, high, 5)) {
      add(svg, "path", { d: `M${LEFT} ${y(value)}H${right}`, stroke: "#eee" });
      add(svg, "text", { x: LEFT - 6, y: y(value) + 4, "text-anchor": "end" }, value);
    }
    add(svg, "path", { d: `M${LEFT} ${top}V${bottom}H${right}`, fill: "none", stroke: INK });
    const turned = `translate(13 ${(top + bottom) / 2}) rotate(-90)`;
    add(svg, "text", { transform: turned, "text-anchor": "middle" }, LABELS[measure]);
    if (line !== null) {
      add(svg, "path", {
        d: `M${LEFT} ${y(line)}H${right}`,
        stroke: "#D55E00",
        "stroke-dasharray": "6 4",
      });
    }
    const layers = [add(svg, "g", { class: "points" }), add(svg, "g", { class: "points in-set" })];
    locus.pos.forEach((position, i) => {
      if (values[i] === null || position < this.start || position > this.end) return;
      const mark = { i, x: this.x(position), y: y(values[i]) },
        set = locus.set[i] ?? null;
      this.marks.push(mark);
      add(
        marker(layers[+(set !== null)], set, mark.x, mark.y),
        "title",
        {},
        describe(locus, i).join("\n"),
      );
      if (!isLead(locus, i)) return;
      add(svg, "circle", { cx: mark.x, cy: mark.y, r: 8, fill: "none", stroke: INK });
      const side =
        mark.x > this.width / 2 ? { x: mark.x - 10, "text-anchor": "end" } : { x: mark.x + 10 };
      if (namesLead) add(svg, "text", { ...side, y: mark.y - 9 }, locus.snp[i]);
    });
  }

  positions(bottom) {
    const { svg } = this,
      inMb = value => String(+(value / 1e6).toPrecision(12));
    let values = [];
    for (let count = 8; count > 0; count--) {
      values = ticks(this.start, this.end, count);
      const longest = Math.max(...values.map(value => inMb(value).length));
      if (values.length < 2 || this.x(values[1]) - this.x(values[0]) > LETTER * (longest + 2))
        break;
    }
    for (const value of values) {
      const x = this.x(value),
        fitted = Math.min(x, this.width - (LETTER * inMb(value).length) / 2);
      add(svg, "path", { d: `M${x} ${bottom}v4`, stroke: INK });
      add(svg, "text", { x: fitted, y: bottom + 18, "text-anchor": "middle" }, inMb(value));
    }
    const label = `Position on chromosome ${this.locus.chrom} (Mb)`;
    add(
      svg,
      "text",
      { x: (LEFT + this.right) / 2, y: bottom + 38, "text-anchor": "middle" },
      label,
    );
    return bottom + 40;
  }

  key(top) {
    const group = add(this.svg, "g", { class: "legend" });
    let x = Infinity,
      y = top;
    this.locus.sets.forEach((label, set) => {
      const needed = 30 + LETTER * label.length;
      if (x + needed > this.width) [x, y] = [10, y + LINE];
      marker(group, set, x, y - 4);
      add(group, "text", { x: x + 11, y }, label);
      x += needed;
    });
    return y;
  }
}
