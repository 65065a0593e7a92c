// On paper, a table that is too wide is cut into several, each with the columns that name a row.

const PAPER_WIDTH = 690; // CSS pixels between the margins of A4, and within those of US Letter
const LONGEST_UNBROKEN = 24; // letters of a name

function paperCopy(parent, table, columns) {
  const copy = add(parent, "table");
  for (const part of [table.tHead, table.tBodies[0]]) {
    const into = add(copy, part.localName);
    for (const row of part.rows) {
      const line = add(into, "tr");
      for (const { localName, className, textContent } of columns.map(at => row.cells[at])) {
        const isLong = localName === "td" && !className && textContent.length > LONGEST_UNBROKEN;
        add(line, localName, { class: isLong ? "long" : className }, textContent);
      }
    }
  }
  return copy;
}

// The other columns in runs, as few and as even as fit beside the keys.
function runsOf(widths, keys) {
  const sum = values => values.reduce((a, b) => a + b, 0);
  const room = PAPER_WIDTH - sum(widths.slice(0, keys)),
    rest = sum(widths.slice(keys));
  const within = limit => {
    const runs = [[]];
    for (let column = keys, used = 0; column < widths.length; used += widths[column++]) {
      if (used && used + widths[column] > limit) {
        runs.push([]);
        used = 0;
      }
      runs.at(-1).push(column);
    }
    return runs;
  };
  const fewest = within(room).length;
  for (let limit = rest / fewest; limit < room; limit += 10) {
    if (within(limit).length === fewest) return within(limit);
  }
  return within(room);
}

function layOutForPaper() {
  clearPaper();
  const tables = [...document.querySelectorAll(".table:not([hidden]) > .scroll > table")];
  const copies = tables.map(table => {
    const paper = document.createElement("div"),
      all = [...table.tHead.rows[0].cells].keys();
    paper.className = "paper measured";
    table.parentElement.after(paper);
    return paperCopy(paper, table, [...all]);
  });
  // All are measured before any is changed, so that the browser lays the page out once.
  const widths = copies.map(copy =>
    [...copy.tHead.rows[0].cells].map(cell => cell.offsetWidth + 1),
  );
  tables.forEach((table, index) => {
    const paper = copies[index].parentElement,
      keys = Number(table.dataset.keys);
    const runs = runsOf(widths[index], keys);
    paper.className = "paper";
    if (runs.length === 1) return;
    paper.replaceChildren();
    runs.forEach((run, number) => {
      if (number) add(paper, "p", { class: "aside" }, "The same rows, with more columns:");
      paperCopy(paper, table, [...Array(keys).keys(), ...run]);
    });
  });
}

function clearPaper() {
  document.querySelectorAll(".paper").forEach(paper => paper.remove());
}
