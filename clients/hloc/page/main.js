// Puts the page together. The address after # says what is shown, such as sm_90/step/12, so that
// links and the browser's history work.

const KINDS = {
  step: { list: "steps", describe: describeStep },
  kernel: { list: "kernels", describe: describeKernel },
  buffer: { list: "buffers", describe: describeBuffer },
};

const byId = (id) => document.getElementById(id);

function drawHeading(data, model) {
  const targets = data.programs.map(({ target }) =>
    data.programs.length === 1
      ? span("chip", target)
      : toggle(target, target === model.target, () => (location.hash = target)),
  );
  fill(
    byId("heading"),
    element("h1", {}, data.file),
    targets,
    model.config.map((word) => span("chip", word)),
  );
  const total = (name, value) => fact(name, value, { class: "card" });
  const bytesOf = (leaves) => humanBytes(sum(leaves, (leaf) => leaf.bytes));
  fill(
    byId("totals"),
    model.estimate && total("Estimated time", humanTime(model.estimate.estimated_us)),
    total("Launches", humanCount(model.launches)),
    total("Distinct kernels", humanCount(new Set(model.kernels.map(({ name }) => name)).size)),
    total(
      model.steps.some((step) => step.depth > 0) ? "Traffic, each step once" : "Traffic",
      humanBytes(model.bytesMoved),
    ),
    total("Scratch memory", humanBytes(model.scratchBytes)),
    total("Parameters", bytesOf(model.parameters)),
    total("Results", bytesOf(model.results)),
    total("Constants", humanBytes(model.constantBytes)),
  );
}

function openProgram(data, program) {
  const model = makeModel(program);
  const actions = {
    choose: (item) => (location.hash = item ? item.link : model.target),
    filter: (words) => lists.filterSteps(words),
  };
  drawHeading(data, model);
  const lists = new Lists(byId("lists"), model, actions);
  const chart = new Chart(byId("chart"), model, actions);
  document.onkeydown = (event) => {
    const offset = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.key === "Escape") actions.choose();
    if (!offset) return;
    event.preventDefault();
    lists.move(offset);
  };
  return { model, lists, chart };
}

function start(data) {
  document.title = `${data.file} · hlod`;
  let view;
  const route = () => {
    const [target, kindName, index] = location.hash.slice(1).split("/");
    const program = data.programs.find((each) => each.target === target) ?? data.programs.at(-1);
    if (view?.model.target !== program.target) view = openProgram(data, program);
    const kind = KINDS[kindName];
    const item = view.model[kind?.list]?.[Number(index)];
    view.lists.show(item);
    view.chart.show(item);
    fill(byId("details"), item ? kind.describe(view.model, item) : describeProgram(view.model));
    byId("details").scrollTop = 0;
  };
  window.onhashchange = route;
  route();
}
