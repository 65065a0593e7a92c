// Looks up a SNP, a gene or a region, and shows it in every trait.

const GENE_FLANK = 50000,
  MOST_MATCHES = 20,
  MOST_SUGGESTIONS = 12;
const CHROMOSOME_STEP = 1e10; // as in the keys of the other tables
const REGION = /^(.+):\s*(\d[\d,]*)(?:\s*[-–]\s*(\d[\d,]*))?$/;

function plainChromosome(label) {
  return label
    .trim()
    .toLowerCase()
    .replace(/^chr/, "")
    .replace(/^0+(?=.)/, "");
}

function indicesOf(values, wanted) {
  const found = [];
  for (let i = values.indexOf(wanted); i >= 0; i = values.indexOf(wanted, i + 1)) found.push(i);
  return found;
}

// The scans' rows. Variants are in genome order, and each has a run of rows.
class Rows {
  constructor(about, { texts, columns }) {
    Object.assign(this, about, { texts, columns });
    const count = texts.snp.length;
    this.pos = new Float64Array(count);
    this.first = new Uint32Array(count + 1);
    for (let v = 0, position = 0; v < count; v++) {
      this.pos[v] = position += columns.pos_step[v];
      this.first[v + 1] = this.first[v] + columns.count[v];
    }
    this.snps = texts.snp.map(name => name.toLowerCase());
    this.genes = texts.genes.map(name => name.toLowerCase());
    this.genesOfLoci = texts.loci.map(locus =>
      `${locus.nearest_gene ?? ""},${locus.genes ?? ""}`.split(","),
    );
  }

  *of(variants) {
    for (const variant of variants) {
      for (let row = this.first[variant]; row < this.first[variant + 1]; row++)
        yield { variant, row };
    }
  }

  logP(row) {
    const first = this.columns.p[row];
    return first === MISSING ? NaN : this.columns.p_power[row] + Math.log10(first / 10);
  }

  // The variants of a chromosome, each with its distance from the stretch.
  *near(chrom, start, end) {
    for (let variant = 0; variant < this.pos.length; variant++) {
      const position = this.pos[variant];
      if (this.columns.chrom[variant] !== chrom || position <= 0) continue;
      yield { variant, distance: Math.max(start - position, position - end, 0) };
    }
  }

  within(chrom, start, end) {
    return [...this.near(chrom, start, end)]
      .filter(each => !each.distance)
      .map(each => each.variant);
  }

  nearest(chrom, start, end) {
    let best = null;
    for (const each of this.near(chrom, start, end))
      best = best?.distance <= each.distance ? best : each;
    return best;
  }

  strongestByTrait(variants) {
    const best = new Map();
    for (const each of this.of(variants)) {
      const trait = this.columns.trait[each.row],
        rival = best.get(trait);
      if (!rival || this.isStronger(each.row, rival.row)) best.set(trait, each);
    }
    return [...best.values()];
  }

  // p has two digits here, so the Bayes factor breaks its ties.
  isStronger(row, other) {
    const [a, b] = [row, other].map(each => (isNaN(this.logP(each)) ? 1 : this.logP(each)));
    return a < b || (a === b && this.columns.bf[row] > this.columns.bf[other]);
  }

  // In the order of `_SHOWN` in lookup.py.
  cells({ variant, row }) {
    const { texts, columns } = this,
      chrom = columns.chrom[variant],
      position = this.pos[variant];
    const key = chrom * CHROMOSOME_STEP + position,
      eaf = roundedCell(columns, "eaf", row, 3);
    const bf = columns.has_bf[row] ? columns.bf[row] / 100 : NaN;
    return [
      { text: this.traits[columns.trait[row]].title },
      { text: texts.snp[variant] },
      { text: roundedCell(columns, "p", row, 2).text, key: this.logP(row) },
      { text: columns.significant[row] ? "yes" : "no" },
      roundedCell(columns, "beta", row, 3),
      roundedCell(columns, "se", row, 3),
      { text: texts.effect_alleles[columns.effect_allele[variant]] },
      { text: texts.other_alleles[columns.other_allele[variant]] },
      eaf.key < 0 ? { text: shareText(1 + eaf.key), key: 1 + eaf.key } : eaf,
      { text: isNaN(bf) ? "NA" : bf.toFixed(2), key: bf },
      { text: this.chromosomes[chrom], key },
      { text: position > 0 ? withCommas(position) : "NA", key },
      { text: texts.notes[columns.note[row]].replaceAll(";", "; "), wraps: true },
    ];
  }
}

// Each of these returns the rows to show, and sentences on them.

function findSnp(rows, query) {
  const variants = indicesOf(rows.snps, query);
  const cut = `${withCommas(variants.length)} variants have this ID, and the first ${MOST_MATCHES} are shown.`;
  return {
    found: [...rows.of(variants.slice(0, MOST_MATCHES))],
    said: variants.length > MOST_MATCHES ? [cut] : [],
  };
}

function findAround(rows, chrom, start, end, where) {
  const variants = rows.within(chrom, start, end),
    held = rows.whole ? "" : " that the page holds";
  if (variants.length > 1) {
    const said = `Each trait's strongest of the ${withCommas(variants.length)} SNPs${held} ${where} is shown.`;
    return { found: rows.strongestByTrait(variants), said: [said] };
  }
  if (variants.length)
    return { found: [...rows.of(variants)], said: [`There is one SNP${held} ${where}.`] };
  const nearest = rows.whole && rows.nearest(chrom, start, end),
    none = `There is no SNP${held} ${where}.`;
  if (!nearest) return { found: [], said: [none] };
  const said = `${none} The nearest, ${withCommas(nearest.distance)} bases further, is shown.`;
  return { found: [...rows.of([nearest.variant])], said: [said] };
}

function findRegion(rows, query) {
  const [, label, from, to] = REGION.exec(query) ?? [];
  if (!label) return { found: [], said: [] };
  const chrom = rows.chromosomes.map(plainChromosome).indexOf(plainChromosome(label));
  if (chrom < 0) return { found: [], said: [`The scans have no chromosome ${label}.`] };
  const [start, end] = [from, to ?? from]
    .map(text => Number(text.replaceAll(",", "")))
    .sort((a, b) => a - b);
  if (to) return findAround(rows, chrom, start, end, "in this region");
  const here = rows.within(chrom, start, end).slice(0, MOST_MATCHES);
  return here.length
    ? { found: [...rows.of(here)], said: [] }
    : findAround(rows, chrom, start, end, "at this position");
}

function findGene(rows, query) {
  const { texts, columns } = rows,
    found = [],
    said = [],
    genes = indicesOf(rows.genes, query);
  for (const gene of genes.slice(0, MOST_MATCHES)) {
    const chrom = columns.gene_chrom[gene],
      start = columns.gene_start[gene],
      end = start + columns.gene_length[gene];
    if (chrom < 0) {
      said.push(`${texts.genes[gene]} is on a chromosome that the scans lack, or name otherwise.`);
      continue;
    }
    const around = findAround(
      rows,
      chrom,
      start - GENE_FLANK,
      end + GENE_FLANK,
      `within ${GENE_FLANK / 1000} kb of it`,
    );
    said.push(
      `${texts.genes[gene]} is at ${rows.chromosomes[chrom]}:${withCommas(start)}-${withCommas(end)}.`,
      ...around.said,
    );
    found.push(...around.found);
  }
  const loci = texts.loci.filter((_, i) =>
    rows.genesOfLoci[i].some(name => name.toLowerCase() === query),
  );
  if (!loci.length) return { found, said };
  said.push(
    `The gene is in or nearest to ${loci.map(l => `locus ${l.locus} of ${l.trait} (${l.snp})`).join(", ")}.`,
  );
  if (genes.length) return { found, said };
  const leads = new Set(
    loci.flatMap(locus =>
      rows.within(locus.chrom, locus.pos, locus.pos).filter(v => texts.snp[v] === locus.snp),
    ),
  );
  return { found: [...rows.of(leads)], said: [...said, "The rows are those of the lead SNPs."] };
}

function whyNothing(rows, typed) {
  const said = [`Nothing in this page is called “${typed}”.`];
  said.push("A SNP that failed a filter has no row.");
  if (!rows.whole) said.push("It may be among the rows that the page does not hold.");
  if (!rows.genes.length)
    said.push("A gene that is in no locus can be found only if the page is made with --genes.");
  return said;
}

function onTraits(rows, found) {
  const shown = new Set(found.map(each => rows.columns.trait[each.row])),
    said = [];
  const titles = wanted => rows.traits.filter(wanted).map(trait => trait.title);
  const some = names =>
    names.slice(0, 8).join(", ") + (names.length > 8 ? ` and ${names.length - 8} more` : "");
  const absent = titles((_, index) => !shown.has(index));
  const odds = titles((trait, index) => trait.logOdds && shown.has(index));
  said.push(`Traits with a row: ${withCommas(shown.size)} of ${withCommas(rows.traits.length)}.`);
  if (absent.length) said.push(`There is none for ${some(absent)}.`);
  if (odds.length) said.push(`For ${some(odds)}, beta is a log odds ratio.`);
  return said;
}

class Lookup {
  constructor(box) {
    this.box = box;
    this.input = box.querySelector("input");
    this.status = box.querySelector("[role=status]");
    box.querySelector("form").addEventListener("submit", event => {
      event.preventDefault();
      this.search();
    });
    this.input.addEventListener("input", () => this.suggest());
  }

  // Not before it is needed, so that the page opens at once.
  rows() {
    const load = async ({ packed, ...about }) => new Rows(about, await unpack(packed));
    return (this.loaded ??= load(dataOf("lookup-data")));
  }

  async suggest() {
    const rows = await this.rows(),
      typed = this.input.value.trim().toLowerCase(),
      names = new Set();
    const ofLoci = rows.genesOfLoci.flat();
    const lists = [
      [rows.genes, rows.texts.genes],
      [ofLoci.map(name => name.toLowerCase()), ofLoci],
      [rows.snps, rows.texts.snp],
    ];
    for (const [lower, spelled] of typed.length > 1 ? lists : []) {
      for (let i = 0; i < lower.length && names.size < MOST_SUGGESTIONS; i++) {
        if (lower[i].startsWith(typed)) names.add(spelled[i]);
      }
    }
    this.input.list.replaceChildren();
    for (const value of names) add(this.input.list, "option", { value });
  }

  async open(query) {
    this.input.value = query;
    await this.search();
    this.box.scrollIntoView();
    this.box.querySelector("form button").focus({ preventScroll: true });
  }

  async search() {
    const typed = this.input.value.trim(),
      query = typed.toLowerCase();
    if (!query) return this.show(null, [], []);
    const rows = await this.rows().catch(() => null);
    if (!rows)
      return this.show(null, [], ["This browser cannot unpack the rows. Try a newer one."]);
    let answers = [findSnp(rows, query), findGene(rows, query)];
    const isEmpty = () => answers.every(({ found, said }) => !found.length && !said.length);
    if (isEmpty()) answers = [findRegion(rows, typed)]; // last, since IDs can look like places
    const found = answers.flatMap(each => each.found),
      said = answers.flatMap(each => each.said);
    found.sort((a, b) => rows.isStronger(b.row, a.row) - rows.isStronger(a.row, b.row));
    this.show(
      rows,
      found,
      isEmpty()
        ? whyNothing(rows, typed)
        : [...said, ...(found.length ? onTraits(rows, found) : [])],
    );
  }

  show(rows, found, said) {
    const table = this.box.querySelector("table"),
      headers = table.tHead.rows[0].cells;
    this.status.textContent = said.join(" ");
    this.box.querySelector(".table").hidden = !found.length;
    for (const header of headers) header.removeAttribute("aria-sort");
    table.tBodies[0].replaceChildren();
    for (const each of found) {
      const line = add(table.tBodies[0], "tr");
      rows.cells(each).forEach(({ text, key, wraps }, column) => {
        const kind =
          key === undefined
            ? wraps
              ? { class: "note" }
              : {}
            : { class: "number", "data-key": key };
        add(line, "td", kind, text);
        headers[column].classList.toggle("number", key !== undefined);
      });
    }
    table.parentElement.scrollTop = 0;
    const meanings = this.box.querySelector(".meanings");
    const noted = found.flatMap(({ row }) => rows.texts.notes[rows.columns.note[row]].split(";"));
    meanings.replaceChildren();
    for (const [word, meaning] of found.length ? rows.texts.meanings : []) {
      if (noted.includes(word)) addMeaning(meanings, word, meaning);
    }
  }
}
