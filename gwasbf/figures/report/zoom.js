// A zoom's controls: buttons, dragging, tapping, the keyboard, and saving.

const NARROWEST = 20,
  TAP_REACH = 30,
  SAVED_WIDTH = 800,
  PNG_SCALE = 3;
const HELP =
  "Choose a locus in the table. Drag across the plot to zoom, and click a point to name it. " +
  "On the plot, ← and → step through the SNPs, + and − zoom, Home resets, and Enter looks the SNP up.";

function download(name, address) {
  const link = add(document.body, "a", { href: address, download: name });
  link.click();
  link.remove();
}

class Zoom {
  constructor(box, lookup) {
    Object.assign(this, { box, lookup, measure: "strength" });
    const controls = add(box, "div", { class: "controls" });
    const button = (text, action) => {
      const node = add(controls, "button", {}, text);
      node.addEventListener("click", action);
      return node;
    };
    button("Zoom in", () => this.scale(0.5));
    button("Zoom out", () => this.scale(2));
    button("Reset", () => this.look(this.locus.start, this.locus.end));
    this.toggle = button("Show Bayes factors", () => {
      this.measure = this.measure === "strength" ? "log10_bf" : "strength";
      this.draw();
    });
    button("Save SVG", () => this.save("svg"));
    button("Save PNG", () => this.save("png"));
    this.svg = add(box, "svg", { role: "application", tabindex: 0 });
    this.readout = add(box, "p", { class: "readout", "aria-live": "polite" });
    this.note = add(box, "p", { class: "aside" });
    add(box, "p", { class: "aside help" }, HELP);
    this.followPointer();
    this.svg.addEventListener("keydown", event => this.followKey(event));
  }

  show(locus) {
    this.locus = locus;
    this.svg.setAttribute("aria-label", `${locus.trait}: ${locus.title}. ${HELP}`);
    this.note.textContent = locus.note;
    this.chosen = locus.pos.findIndex((_, i) => isLead(locus, i));
    this.look(locus.start, locus.end);
  }

  look(start, end) {
    const span = Math.min(Math.max(end - start, NARROWEST), this.locus.end - this.locus.start);
    this.start = Math.min(Math.max(start, this.locus.start), this.locus.end - span);
    this.end = this.start + span;
    this.draw();
  }

  scale(factor) {
    const at = this.locus.pos[this.chosen],
      half = ((this.end - this.start) * factor) / 2;
    const middle = at >= this.start && at <= this.end ? at : (this.start + this.end) / 2;
    this.look(middle - half, middle + half);
  }

  draw(width = this.box.clientWidth) {
    this.toggle.hidden = !this.locus.log10_bf.length;
    if (this.toggle.hidden) this.measure = "strength";
    this.toggle.textContent = this.measure === "strength" ? "Show Bayes factors" : "Show p";
    this.plot = new ZoomPlot(this.svg, this, width);
    this.cursor = add(this.svg, "g", {
      class: "cursor",
      fill: "none",
      stroke: "#0072B2",
      "stroke-width": 2,
    });
    this.choose(this.chosen);
  }

  choose(i) {
    this.chosen = i;
    this.readout.textContent = i < 0 ? "" : describe(this.locus, i).join(", ");
    this.cursor.replaceChildren();
    for (const { x, y } of this.plot.marks.filter(mark => mark.i === i)) {
      add(this.cursor, "circle", { cx: x, cy: y, r: 8 });
    }
  }

  step(by) {
    const { pos } = this.locus,
      i = Math.min(Math.max(this.chosen + by, 0), pos.length - 1);
    const half = (this.end - this.start) / 2;
    if (pos[i] < this.start || pos[i] > this.end) this.look(pos[i] - half, pos[i] + half);
    this.choose(i);
  }

  followKey(event) {
    const closer = () => this.scale(0.5),
      action = {
        ArrowLeft: () => this.step(-1),
        ArrowRight: () => this.step(1),
        "+": closer,
        "=": closer,
        "-": () => this.scale(2),
        Home: () => this.show(this.locus),
        Enter: () => this.chosen >= 0 && this.lookup?.open(this.locus.snp[this.chosen]),
      }[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  }

  followPointer() {
    const at = event => {
      const box = this.svg.getBoundingClientRect(),
        scale = this.plot.width / box.width;
      return { x: (event.clientX - box.left) * scale, y: (event.clientY - box.top) * scale };
    };
    let from = null,
      band = null;
    const stop = () => {
      band?.remove();
      band = null;
    };
    this.svg.addEventListener("pointerdown", event => {
      if (event.button !== 0) return;
      from = at(event).x;
      band = add(this.svg, "rect", { height: "100%", fill: "#0072B2", "fill-opacity": 0.15 });
      this.svg.setPointerCapture(event.pointerId);
    });
    this.svg.addEventListener("pointermove", event => {
      band?.setAttribute("x", Math.min(from, at(event).x));
      band?.setAttribute("width", Math.abs(from - at(event).x));
    });
    this.svg.addEventListener("pointercancel", stop);
    this.svg.addEventListener("pointerup", event => {
      if (!band) return;
      const { x, y } = at(event),
        away = mark => Math.hypot(mark.x - x, mark.y - y);
      stop();
      if (Math.abs(from - x) > 5) {
        return this.look(
          this.plot.position(Math.min(from, x)),
          this.plot.position(Math.max(from, x)),
        );
      }
      const close = this.plot.marks.filter(mark => away(mark) < TAP_REACH);
      if (close.length) this.choose(close.reduce((a, b) => (away(b) < away(a) ? b : a)).i);
    });
  }

  // The stretch in view, at one size whatever the screen's.
  async save(format) {
    const svg = document.createElementNS(SVG, "svg"),
      { width, height } = new ZoomPlot(svg, this, SAVED_WIDTH);
    svg.setAttribute("width", width);
    svg.setAttribute("height", height);
    const name =
      `${this.locus.trait}-${this.locus.lead.snp}`.replace(/[^\p{L}\p{N}.-]+/gu, "_") +
      `.${format}`;
    const source = new XMLSerializer().serializeToString(svg);
    if (format === "svg")
      return download(name, URL.createObjectURL(new Blob([source], { type: "image/svg+xml" })));
    const image = new Image(),
      canvas = document.createElement("canvas");
    image.src = `data:image/svg+xml;charset=utf-8,${encodeURIComponent(source)}`;
    await image.decode();
    Object.assign(canvas, { width: PNG_SCALE * width, height: PNG_SCALE * height });
    canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
    canvas.toBlob(blob => download(name, URL.createObjectURL(blob)));
  }
}

function attachZoom(box, loci, lookup) {
  const zoom = new Zoom(box, lookup),
    rows = box.parentElement.querySelectorAll("[data-zoom]");
  const choose = row => {
    rows.forEach(other => other.removeAttribute("aria-current"));
    row.setAttribute("aria-current", "true");
    zoom.show(loci[row.dataset.zoom]);
  };
  for (const row of rows) {
    row.addEventListener("click", () => choose(row));
    row.addEventListener("keydown", event => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      choose(row);
      if (event.key === "Enter") zoom.svg.focus();
    });
  }
  choose(rows[0]);
  return zoom;
}
