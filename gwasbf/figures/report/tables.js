// A table's sorting, its scrolling, and the meanings of its columns.

function makeSortable(table) {
  const collator = new Intl.Collator("en", { numeric: true });
  const headers = [...table.tHead.rows[0].cells],
    body = table.tBodies[0];
  headers.forEach((header, column) =>
    header.addEventListener("click", () => {
      const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
      headers.forEach(other => other.removeAttribute("aria-sort"));
      header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      const isNumeric = [...body.rows].some(row => "key" in row.cells[column].dataset);
      body.append(
        ...[...body.rows].sort((first, second) => {
          const a = first.cells[column],
            b = second.cells[column];
          if (!isNumeric) {
            const empty = !a.textContent - !b.textContent;
            return empty || sign * collator.compare(a.textContent, b.textContent);
          }
          const x = Number(a.dataset.key),
            y = Number(b.dataset.key);
          return isNaN(x) - isNaN(y) || sign * (x - y) || 0; // missing values stay last
        }),
      );
      table.parentElement.scrollTop = 0;
    }),
  );
}

// A heading's tooltip is out of reach of a finger or a keyboard.
function explainColumns(table) {
  const details = document.createElement("details");
  table.parentElement.after(details);
  add(details, "summary", {}, "What these columns mean");
  details.addEventListener(
    "toggle",
    () => {
      for (const header of table.tHead.rows[0].cells) {
        addMeaning(details, header.textContent, header.title);
      }
    },
    { once: true },
  );
}

// Many systems hide scroll bars, and a table would then seem to end at its frame.
function tellOfMore(table) {
  const frame = table.parentElement;
  const hint = document.createElement("p");
  hint.className = "aside help more";
  frame.after(hint);
  const observer = new ResizeObserver(() => {
    const more = [];
    if (frame.scrollHeight > frame.clientHeight + 1) {
      more.push(`all ${withCommas(table.tBodies[0].rows.length)} rows`);
    }
    if (frame.scrollWidth > frame.clientWidth + 1) more.push("more columns");
    hint.textContent = more.length ? `Scroll the table for ${more.join(", and for ")}.` : "";
  });
  [frame, table].forEach(node => observer.observe(node));
}
