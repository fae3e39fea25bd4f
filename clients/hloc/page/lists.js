// The tables of steps, kernels, buffers and arguments, which can be sorted and filtered.

const ROWS_AT_ONCE = 2000;

const spellRuns = (step) => (step.runs === undefined ? "varies" : humanCount(step.runs));

// A column has a `title`, the `value` by which it sorts, and perhaps its own `cell`.
function bytesColumn(title, items) {
  const most = largest(items, (item) => item.bytes) || 1;
  const meter = (item) =>
    span(
      "meter",
      element("span", {
        style: `width: ${(100 * item.bytes) / most}%; background: var(${(item.family ?? NO_FAMILY).color})`,
      }),
    );
  return {
    title,
    kind: "number",
    value: (item) => item.bytes,
    cell: (item) => item.isLaunch !== false && [humanBytes(item.bytes), meter(item)],
  };
}

function stepName(step) {
  return element(
    "span",
    { style: `padding-left: ${14 * step.depth}px` },
    step.isLaunch && swatch(step.family),
    span("mono", step.name),
    step.part && step.part !== "body" ? faint(` ${step.part}`) : null,
  );
}

function timeColumn(title, field) {
  const value = (step) => step.estimate[field];
  return { title, kind: "number", value, cell: (step) => humanTime(value(step)) };
}

function stepsTable({ steps, estimate }) {
  return {
    title: "Steps",
    items: steps,
    words: (step) => [
      step.name,
      step.summary,
      step.instructions.map((each) => [each.text, each.opName, each.sourceFile]),
    ],
    columns: [
      {
        title: "#",
        kind: "number",
        value: (step) => step.index,
        cell: (step) => faint(step.number),
      },
      { title: "Action", value: (step) => step.name, cell: stepName },
      { title: "Computes", kind: "wide faint", value: (step) => step.summary },
      steps.some((step) => step.runs !== 1) && {
        title: "Times",
        kind: "number",
        value: (step) => step.runs ?? Infinity,
        cell: spellRuns,
      },
      estimate && timeColumn("Estimate", "estimated_us"),
      estimate && timeColumn("Floor", "floor_us"),
      estimate && { title: "Limit", kind: "faint", value: (step) => step.estimate.limit },
      bytesColumn("Traffic", steps),
    ],
  };
}

function registers(kernel) {
  if (kernel.registers === undefined) return faint("no cubin");
  return [
    kernel.stackBytes > 0 && span("warning", `${humanBytes(kernel.stackBytes)} stack, `),
    kernel.registers,
  ];
}

function kernelsTable({ kernels }) {
  return {
    title: "Kernels",
    items: kernels,
    words: (kernel) => [kernel.name, kernel.operations],
    columns: [
      {
        title: "Kernel",
        value: (kernel) => kernel.name,
        cell: (kernel) => [swatch(kernel.family), span("mono", kernel.name)],
      },
      { title: "Computes", kind: "wide faint", value: (kernel) => arithmeticOf(kernel) },
      { title: "Steps", kind: "number", value: (kernel) => kernel.steps.length },
      {
        title: "Registers",
        kind: "number",
        value: (kernel) => kernel.registers ?? 0,
        cell: registers,
      },
      {
        title: "Shared",
        kind: "number",
        value: (kernel) => kernel.sharedBytes,
        cell: (kernel) => humanBytes(kernel.sharedBytes),
      },
      bytesColumn("Traffic", kernels),
    ],
  };
}

function buffersTable({ buffers, steps }) {
  const lifetime = ({ first, last }) =>
    first !== undefined && `${steps[first].title} to ${steps[last].title}`;
  return {
    title: "Buffers",
    items: buffers,
    words: (buffer) => [buffer.title, buffer.role, buffer.writers.map((step) => step.name)],
    columns: [
      {
        title: "Buffer",
        value: (buffer) => buffer.index,
        cell: (buffer) => span("mono", buffer.title),
      },
      { title: "In", value: (buffer) => buffer.role },
      {
        title: "First written by",
        kind: "wide faint",
        value: (buffer) => buffer.writers[0]?.name ?? "",
      },
      {
        title: "Lifetime",
        kind: "number",
        value: (buffer) => (buffer.last ?? 0) - (buffer.first ?? 0),
        cell: lifetime,
      },
      bytesColumn("Size", buffers),
    ],
  };
}

function signatureTable({ leaves }) {
  const place = (leaf) =>
    leaf.donorSlot === undefined
      ? `slot ${leaf.slot}`
      : `takes over parameter slot ${leaf.donorSlot}`;
  return {
    title: "Signature",
    items: leaves,
    words: (leaf) => [leaf.title, leaf.shape],
    columns: [
      { title: "Array", value: (leaf) => leaf.index, cell: (leaf) => span("mono", leaf.title) },
      { title: "Shape", kind: "wide mono", value: (leaf) => leaf.shape },
      { title: "Buffer", value: (leaf) => leaf.slot, cell: place },
      bytesColumn("Size", leaves),
    ],
  };
}

class Lists {
  constructor(root, model, { choose }) {
    this.choose = choose;
    this.tables = [stepsTable, kernelsTable, buffersTable, signatureTable].map((make) =>
      make(model),
    );
    this.tabs = span("bar");
    this.search = element("input", {
      type: "search",
      class: "end",
      placeholder: "Name, operation or source",
      "aria-label": "Filter",
      oninput: () => this.draw(),
    });
    this.scroller = element("div", { class: "scroller" });
    fill(root, element("div", { class: "bar" }, this.tabs, this.search), this.scroller);
    this.open(this.tables[0]);
  }

  open(table, query = "") {
    this.table = table;
    this.search.value = query;
    this.limit = ROWS_AT_ONCE;
    this.draw();
    this.scroller.scrollTop = 0;
  }

  filterSteps(query) {
    this.open(this.tables[0], query);
  }

  show(item) {
    this.item = item;
    const table = this.tables.find((each) => each.items[item?.index] === item);
    if (item && !this.shown.includes(item)) this.open(table);
    const position = this.shown.indexOf(item);
    if (position >= this.limit) this.extend(position + ROWS_AT_ONCE);
    for (const row of this.body.rows)
      row.setAttribute("aria-current", item !== undefined && row.dataset.link === item.link);
    if (position >= 0) this.reveal(this.body.rows[position]);
  }

  // Unlike scrollIntoView, this leaves the page where it is.
  reveal(row) {
    const { scrollTop, clientHeight } = this.scroller;
    const isVisible =
      row.offsetTop >= scrollTop + this.body.offsetTop &&
      row.offsetTop + row.offsetHeight <= scrollTop + clientHeight;
    if (!isVisible) this.scroller.scrollTop = row.offsetTop - clientHeight / 3;
  }

  // Chooses the row that is `offset` below the chosen one.
  move(offset) {
    const next = this.shown[this.shown.indexOf(this.item) + offset];
    if (next?.link) this.choose(next);
  }

  extend(limit) {
    this.limit = limit;
    this.draw();
  }

  sortBy(column) {
    const { order } = this.table;
    const first = column.kind === "number" ? -1 : 1;
    this.table.order = { column, sign: order?.column === column ? -order.sign : first };
    this.draw();
  }

  matching() {
    const { items, words, order } = this.table;
    const terms = this.search.value.toLowerCase().split(" ").filter(Boolean);
    const kept = items.filter((item) => {
      const text = terms.length > 0 && words(item).flat(Infinity).join(" ").toLowerCase();
      return terms.every((term) => text.includes(term));
    });
    if (!order) return kept;
    const { value } = order.column;
    return kept.sort((a, b) => order.sign * ((value(a) > value(b)) - (value(a) < value(b))));
  }

  heading(column) {
    const { order } = this.table;
    const sorted = order?.column !== column ? "none" : order.sign > 0 ? "ascending" : "descending";
    return element(
      "th",
      { class: column.kind === "number" ? "number" : "", "aria-sort": sorted },
      element("button", { type: "button", onclick: () => this.sortBy(column) }, column.title),
    );
  }

  row(item, columns) {
    const attributes = item.link
      ? {
          "data-link": item.link,
          "aria-current": item === this.item,
          onclick: () => this.choose(item),
        }
      : {};
    return element(
      "tr",
      attributes,
      columns.map((column) =>
        element("td", { class: column.kind ?? "" }, (column.cell ?? column.value)(item)),
      ),
    );
  }

  draw() {
    this.shown = this.matching();
    const count = (table) => (table === this.table ? this.shown : table.items).length;
    fill(
      this.tabs,
      this.tables.map((table) =>
        toggle([table.title, " ", faint(humanCount(count(table)))], table === this.table, () =>
          this.open(table),
        ),
      ),
    );
    const columns = this.table.columns.filter(Boolean);
    this.body = element(
      "tbody",
      {},
      this.shown.slice(0, this.limit).map((item) => this.row(item, columns)),
    );
    fill(
      this.scroller,
      element(
        "table",
        {},
        element(
          "thead",
          {},
          element(
            "tr",
            {},
            columns.map((column) => this.heading(column)),
          ),
        ),
        this.body,
      ),
      this.shown.length > this.limit &&
        toggle("Show more", false, () => this.extend(this.limit + ROWS_AT_ONCE)),
    );
  }
}
