// Sets the page going.

for (const table of document.querySelectorAll("table")) {
  makeSortable(table);
  explainColumns(table);
  tellOfMore(table);
}

const lookupBox = document.getElementById("lookup"),
  lookup = lookupBox && new Lookup(lookupBox);
for (const button of document.querySelectorAll("[data-query]")) {
  button.addEventListener("click", () => lookup.open(button.dataset.query));
}

const zoomed = dataOf("zooms");
const zooms = [...document.querySelectorAll(".zoom")].map(box => attachZoom(box, zoomed, lookup));

let printing = false;
const fitZooms = () =>
  zooms.filter(zoom => zoom.plot.width !== zoom.box.clientWidth).forEach(zoom => zoom.draw());
addEventListener("resize", () => printing || fitZooms());
addEventListener("beforeprint", () => {
  printing = true;
  layOutForPaper();
  zooms.forEach(zoom => zoom.draw(PAPER_WIDTH));
});
addEventListener("afterprint", () => {
  printing = false;
  clearPaper();
  fitZooms();
});
