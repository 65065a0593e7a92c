// What the page's scripts share. Names reach the page only through textContent.

const SVG = "http://www.w3.org/2000/svg";

function add(parent, tag, attributes = {}, text = "") {
  const drawn = tag === "svg" || parent instanceof SVGElement;
  const node = drawn ? document.createElementNS(SVG, tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return parent.appendChild(node);
}

function addMeaning(parent, word, meaning) {
  const line = add(parent, "p", { class: "aside" });
  add(line, "code", {}, word);
  line.append(`: ${meaning}`);
}

function dataOf(name) {
  const node = document.getElementById(name);
  return node && JSON.parse(node.textContent);
}

function withCommas(number) {
  return number.toLocaleString("en");
}

// As the tables write it (Python's format g). `first` holds `digits` digits, the first at `power`.
function decimalText(first, power, digits) {
  const mantissa = first / 10 ** (digits - 1);
  if (power >= -4 && power < digits) return String(+(mantissa * 10 ** power).toPrecision(digits));
  return `${mantissa}e${power < 0 ? "-" : "+"}${String(Math.abs(power)).padStart(2, "0")}`;
}

function pText(strength) {
  const power = Math.floor(-strength),
    first = Math.round(10 ** (1 - strength - power));
  return first === 100 ? decimalText(10, power + 1, 2) : decimalText(first, power, 2);
}

// As `share_text` in Python: what is not 1 never reads as 1.
function shareText(share) {
  if (share <= 0.999) return String(+share.toPrecision(3));
  if (1 - share < 1e-6) return ">0.999999";
  return String(+share.toFixed(Math.min(1 - Math.floor(Math.log10(1 - share)), 6)));
}
