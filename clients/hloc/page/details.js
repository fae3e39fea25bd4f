// The pane that describes the chosen step, kernel or buffer, or else the whole program.

const LEADERS = 6;

function section(title, rows) {
  return (
    rows.length > 0 && [
      element("h3", {}, title),
      element(
        "ul",
        {},
        rows.map((row) => element("li", {}, row)),
      ),
    ]
  );
}

function linkSection(title, items) {
  return (
    items.length > 0 && [
      element("h3", {}, title),
      items.map((item, i) => [i > 0 && ", ", link(item)]),
    ]
  );
}

const heading = (item, ...subtitle) =>
  element("h2", {}, swatch(item.family), item.title, " ", subtitle);
const facts = (...list) => element("dl", {}, list);
const bufferRow = (buffer) => [
  link(buffer),
  " ",
  humanBytes(buffer.bytes),
  " ",
  faint(buffer.role),
];
const trafficFact = (model, bytes) =>
  fact("Traffic", [humanBytes(bytes), " ", faint(percent(bytes, model.bytesMoved))]);

function instructionRow({ text, line, opName, sourceFile, sourceLine }) {
  const origin = [
    opName,
    sourceFile && `${sourceFile}:${sourceLine}`,
    line > 0 && `line ${line} of the module`,
  ];
  return [
    element("code", {}, text),
    element("div", { class: "faint" }, origin.filter(Boolean).join(" · ")),
  ];
}

function namesNote(model) {
  return (
    !model.hasNames &&
    element(
      "p",
      { class: "note" },
      "A stored artifact holds no names. To see your module's instructions behind each step, add ",
      element("code", {}, "--module FILE"),
      ".",
    )
  );
}

function launchFacts(kernel) {
  return [
    fact("Blocks", humanCount(kernel.blocks) + (kernel.copies > 1 ? ` × ${kernel.copies}` : "")),
    fact("Threads a block", kernel.threads),
    fact("Registers a thread", kernel.registers ?? "no cubin"),
    kernel.stackBytes > 0 &&
      fact("Stack and spills", span("warning", humanBytes(kernel.stackBytes))),
    fact("Shared memory", humanBytes(kernel.sharedBytes)),
  ];
}

function operationsSection({ operations }) {
  return (
    operations.length > 0 && [
      element("h3", {}, "Operations"),
      element(
        "div",
        { class: "bar" },
        operations.map((name) => span("chip", name)),
      ),
    ]
  );
}

// With the lines that touch global memory picked out. The text is laid out only once it is opened.
function ptxSection({ ptx }, open) {
  const text = element("pre", {});
  const lay = () =>
    fill(
      text,
      ptx
        .trimStart()
        .split(/^(.*\.global\b.*)$/m)
        .map((part, i) => (i % 2 ? span("memory-access", part) : part)),
    );
  const summary = element("summary", {}, `PTX, ${humanCount(ptx.split("\n").length - 1)} lines`);
  if (open) lay();
  return element("details", open ? { open: "" } : { ontoggle: lay }, summary, text);
}

function describeStep(model, step) {
  const { kernel } = step;
  const within = model.steps.slice(step.index + 1, step.last + 1);
  return [
    heading(step, kernel ? link(kernel) : step.isLaunch && faint(step.action)),
    step.problem && element("div", { class: "mono" }, step.problem),
    facts(
      trafficFact(model, step.isLaunch ? step.bytes : sum(within, (inner) => inner.bytes)),
      step.estimate && [
        fact("Estimated time", humanTime(step.estimate.estimated_us)),
        fact("Floor", humanTime(step.estimate.floor_us)),
        fact("Limited by", step.estimate.limit),
      ],
      step.runs !== 1 && fact("Times it runs", spellRuns(step)),
      fact("Live scratch", humanBytes(model.live[step.index])),
      kernel && launchFacts(kernel),
    ),
    section(`Instructions (${step.instructions.length})`, step.instructions.map(instructionRow)),
    kernel && operationsSection(kernel),
    step.isLaunch && namesNote(model),
    section("Reads", step.inputs.map(bufferRow)),
    section("Writes", step.outputs.map(bufferRow)),
    linkSection("Within it", within),
    kernel && ptxSection(kernel, false),
  ];
}

function describeKernel(model, kernel) {
  const [first] = kernel.steps;
  return [
    heading(kernel),
    facts(trafficFact(model, kernel.bytes), launchFacts(kernel)),
    operationsSection(kernel),
    linkSection("Launched by", kernel.steps),
    first && section(`Fused in ${first.title}`, first.instructions.map(instructionRow)),
    ptxSection(kernel, true),
  ];
}

function describeBuffer(model, buffer) {
  const stepRow = (step) => [link(step), " ", span("mono", step.name), " ", faint(step.summary)];
  return [
    heading(buffer, faint(buffer.role)),
    facts(
      fact("Size", humanBytes(buffer.bytes)),
      fact("Offset", humanCount(buffer.offset)),
      buffer.first !== undefined && [
        fact("From", link(model.steps[buffer.first])),
        fact("To", link(model.steps[buffer.last])),
      ],
    ),
    section("Written by", buffer.writers.map(stepRow)),
    section("Read by", buffer.readers.map(stepRow)),
  ];
}

function slowSteps({ steps }) {
  const excess = ({ estimate, runs }) => (estimate.estimated_us - estimate.floor_us) * (runs ?? 1);
  return steps
    .filter((step) => step.isLaunch)
    .sort((a, b) => excess(b) - excess(a))
    .slice(0, LEADERS)
    .map((step) => [
      swatch(step.family),
      link(step),
      ` ${humanTime(excess(step))} `,
      faint(step.estimate.limit),
    ]);
}

function describeProgram(model) {
  const leaders = (items) =>
    items
      .filter((item) => item.bytes > 0)
      .sort((a, b) => b.bytes - a.bytes)
      .slice(0, LEADERS);
  const sized = (item, remark) => [
    swatch(item.family),
    link(item),
    " ",
    humanBytes(item.bytes),
    " ",
    faint(remark),
  ];
  const peak = model.steps[model.live.indexOf(largest(model.live, Number))];
  const atPeak = model.scratch.filter(
    (buffer) => buffer.first <= peak.index && peak.index <= buffer.last,
  );
  return [
    element("h2", {}, "Where to look"),
    faint(
      "Choose a step, a kernel or a buffer. The arrow keys move through a list, and Escape comes back here.",
    ),
    namesNote(model),
    section(
      "Kernels that use local memory",
      model.kernels
        .filter((kernel) => kernel.stackBytes > 0)
        .map((kernel) => [
          link(kernel),
          " ",
          span("warning", humanBytes(kernel.stackBytes)),
          faint(" a thread"),
        ]),
    ),
    section("Steps furthest above their floor", model.estimate ? slowSteps(model) : []),
    section(
      "Kernels with the most traffic",
      leaders(model.kernels).map((kernel) =>
        sized(kernel, `in ${kernel.steps.length} ${kernel.steps.length === 1 ? "step" : "steps"}`),
      ),
    ),
    peak &&
      section(
        [
          "Largest buffers at the peak of ",
          humanBytes(model.live[peak.index]),
          ", in ",
          link(peak),
        ],
        leaders(atPeak).map((buffer) =>
          sized(buffer, buffer.writers[0] && `from ${buffer.writers[0].name}`),
        ),
      ),
  ];
}
