// The search reads a leading hyphen as "without this word", so "--maf" would find nothing.
const query = document.querySelector(".md-search__input");
query.addEventListener("input", () => {
  if (/(^|\s)--/.test(query.value)) query.value = query.value.replace(/(^|\s)--/g, "$1");
});
