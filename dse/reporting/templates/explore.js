// The interactive part: the front, limits, the table, and designs in detail.

const PAGE = 25, MOST_POINTS = 2500, MOST_LINES = 200, STOPS = 200, MOST_COLUMNS = 12;
const TRIAL = {name: "trial", label: "trial", mean: numbers};
const axes = [...metrics, TRIAL];
const mainMetrics = metrics.filter(metric => metric.main);
const varying = parameters.filter(parameter => rows.length < 2 || parameter.values.some(value => !Object.is(value, parameter.values[0])));
const view = {chosen: rowOf(DATA.chosen), first: rowOf(DATA.chosen) ?? 0, second: null, page: 0, sort: null, bounds: [], moved: false};
const sliders = [];

const designText = (row, between = ", ") => varying
  .filter(parameter => parameterValue(parameter, row) !== null)
  .map(parameter => `${parameter.name}=${shown(parameterValue(parameter, row))}`).join(between);

function axisOf(metric, plotted) {
  const [low, high] = extent(plotted.map(row => metric.mean[row])), log = low > 0 && high > 50 * low && metric !== TRIAL;
  const place = log ? Math.log : value => value;
  return {metric, log, share: row => (place(metric.mean[row]) - place(low)) / (place(high) - place(low) || 1)};
}

// Of points that would fall on the same spot, one is drawn.
function thinned(some, x, y) {
  for (let cells = 400; some.length > MOST_POINTS; cells = Math.floor(cells / 1.5)) {
    const spots = new Map(some.map(row => [Math.floor(x.share(row) * cells) * 1000 + Math.floor(y.share(row) * cells / 2), row]));
    some = [...spots.values()];
  }
  return some;
}

function drawScatter() {
  const chosenAxes = ["across", "up"].map(id => axes[byId(id).selectedIndex]);
  const plotted = rows.filter(row => chosenAxes.every(metric => Number.isFinite(metric.mean[row])));
  const [x, y] = chosenAxes.map(metric => axisOf(metric, plotted));
  const trace = (name, all, marker, more = {}) => {
    const some = thinned(all, x, y).sort((a, b) => x.metric.mean[a] - x.metric.mean[b]);
    const bars = ({metric}) => more.bars && metric.half && some.length < 300
      ? {array: some.map(row => metric.half[row] || 0), color: BLUE, thickness: 1, width: 2} : {visible: false};
    return {
      name, mode: "markers", marker, customdata: some, error_x: bars(x), error_y: bars(y), hoverinfo: "text", ...more,
      x: some.map(row => x.metric.mean[row]), y: some.map(row => y.metric.mean[row]),
      hovertext: some.map(row => literal(`trial ${numbers[row]}\n${designText(row, "\n")}${seeds ? `\n${seedsText(row)} seeds` : ""}`).replaceAll("\n", "<br>")),
    };
  };
  const behind = plotted.filter(row => !onFront[row] && states[row] === 0), best = plotted.filter(row => onFront[row]);
  const within = row => meets(row, view.bounds), intervals = chosenAxes.some(metric => metric.half) && best.length < 300;
  const stairs = objectives.length === 2 && x.metric.sense && y.metric.sense && x.metric !== y.metric
    ? {mode: "lines+markers", line: {shape: x.metric.sign > 0 ? "hv" : "vh", color: BLUE, width: 1}} : {};
  const styles = [[VERMILION, "diamond"], [GREEN, "square"], [PURPLE, "triangle-up"], [ORANGE, "pentagon"]];
  const heuristics = chosenAxes.includes(TRIAL) ? [] : DATA.heuristics.map(({name, points}, i) => ({
    name: literal(name[0].toUpperCase() + name.slice(1)), mode: "markers", hoverinfo: "skip",
    x: points.map(point => point[x.metric.index]), y: points.map(point => point[y.metric.index]),
    marker: {color: styles[i % 4][0], symbol: `${styles[i % 4][1]}-open`, size: 13, line: {width: 1.5}},
    visible: i === 0 || points.length < 3 || "legendonly",
  }));
  const ring = (name, row, symbol, size) =>
    trace(name, plotted.includes(row) ? [row] : [], {color: "#1c2126", symbol, size, line: {width: 1.5}}, {hoverinfo: "skip"});
  const data = [
    trace("Breaks a limit", plotted.filter(row => states[row] === 1), {symbol: "x-thin", size: 6, line: {width: 1.2, color: GREY}}),
    trace("Unproven", plotted.filter(row => states[row] === 3), {symbol: "square-open", size: 7, color: ORANGE}),
    trace("Dominated", behind.filter(row => fresh[row] || !DATA.hasFinalists), {color: GREY, size: 6}),
    trace("No finalist: the search's seeds", behind.filter(row => !fresh[row] && DATA.hasFinalists), {color: GREY, size: 6, symbol: "circle-open"}),
    ...heuristics,
    trace("Front, outside your limits", best.filter(row => !within(row)), {color: BLUE, size: 8, symbol: "circle-open"}),
    trace((intervals ? "Front, with 95% intervals" : "Front") + (DATA.frontSeeds && ` (${DATA.frontSeeds} seeds)`), best.filter(within), {color: BLUE, size: best.length > 300 ? 4 : 9}, {bars: true, ...stairs}),
    ring("Recommended", view.chosen, "star-open", 22),
    ring("Selected", view.first === view.chosen ? null : view.first, "circle-open", 18),
  ];
  const [xaxis, yaxis] = [x, y].map(({metric, log}) => ({title: {text: literal(metric.label)}, type: log ? "log" : "linear"}));
  const uirevision = chosenAxes.map(metric => metric.name).join();
  return draw(byId("scatter"), {data: data.filter(each => each.x.length), layout: {xaxis, yaxis, uirevision}});
}

function drawParallel() {
  const some = front.filter((_, i) => i % Math.ceil(front.length / MOST_LINES) === 0);
  const height = (row, i) => (objectives[i].sign * objectives[i].mean[row] - ranges[i][0]) / (ranges[i][1] - ranges[i][0] || 1);
  const lines = (name, all, color, width) => ({
    name, mode: "lines+markers", line: {color, width}, marker: {size: width + 3}, hoverinfo: "text",
    x: all.flatMap(() => [...objectives.keys(), null]),
    y: all.flatMap(row => [...objectives.map((_, i) => height(row, i)), null]),
    customdata: all.flatMap(row => Array(objectives.length + 1).fill(row)),
    hovertext: all.flatMap(row => [...objectives.map(metric => `trial ${numbers[row]}: ${literal(metricText(metric, row))}`), ""]),
  });
  const data = [
    lines("Outside your limits", some.filter(row => !meets(row, view.bounds)), "#d5d9dd", 1),
    lines(some.length < front.length ? `Front (${some.length} of them)` : "Front", some.filter(row => meets(row, view.bounds)), "#0072B277", 1),
    lines("Selected", states[view.first] === 0 && view.first !== view.chosen ? [view.first] : [], ORANGE, 3),
    lines("Recommended", view.chosen === null ? [] : [view.chosen], "#1c2126", 3),
  ];
  const ticktext = objectives.map((metric, i) =>
    `${literal(metric.name)}<br>${ranges[i].map(end => shown(metric.sign * end, 3)).join(" to ")}`);
  const layout = {
    height: 340,
    xaxis: {tickvals: [...objectives.keys()], ticktext, gridcolor: GREY, range: [-0.3, objectives.length - 0.7]},
    yaxis: {tickvals: [0, 1], ticktext: ["best", "worst"]},
  };
  return draw(byId("parallel"), {data: data.filter(each => each.x.length), layout});
}

function tableColumns() {
  const own = parameter => ({
    label: parameter.name, text: row => shown(parameterValue(parameter, row)), key: row => parameter.values[row],
  });
  const chance = row => DATA.chances[numbers[row]];
  return [
    {label: "trial", text: row => `${numbers[row]}${row === view.chosen ? " ★" : ""}`, key: row => row},
    ...mainMetrics.map(metric => ({label: metric.label, text: row => metricText(metric, row), key: row => metric.mean[row]})),
    ...seeds ? [{label: "seeds", text: seedsText, key: row => seeds[row]}] : [],
    ...Object.keys(DATA.chances).length ? [{
      label: "on the front (probability)", key: row => chance(row) ?? NaN,
      text: row => chance(row) === undefined ? "" : `${Math.round(100 * chance(row))}%`,
    }] : [],
    ...varying.length > MOST_COLUMNS ? [] : varying.map(own),
    ...byId("shown").value === "all" ? [{label: "state", text: row => STATES[states[row]], key: row => states[row]}] : [],
  ];
}

function drawTable() {
  const columns = tableColumns(), all = byId("shown").value === "all", listed = [...all ? rows : front];
  const {index, sign} = view.sort?.index < columns.length ? view.sort : {index: all ? 0 : 1, sign: all ? 1 : objectives[0].sign};
  const keys = Float64Array.from(rows, row => sign * columns[index].key(row)).map(key => Number.isNaN(key) ? Infinity : key);
  listed.sort((a, b) => keys[a] - keys[b] || a - b);
  view.page = Math.max(Math.min(view.page, Math.ceil(listed.length / PAGE) - 1), 0);
  const page = listed.slice(view.page * PAGE, (view.page + 1) * PAGE);
  const head = columns.map(({label}, i) => {
    const [name, ...note] = headingParts(label), onclick = () => {
      view.sort = {index: i, sign: i === index ? -sign : 1};
      view.page = 0;
      drawTable();
    };
    return element("th", {}, element("button", {onclick}, name + (i === index ? (sign > 0 ? "\u00a0▲" : "\u00a0▼") : ""), ...note));
  });
  const body = page.map(row => Object.assign(
    tableRow(columns.map(({text}) => text(row)), row === view.first ? "selected" : meets(row, view.bounds) ? "" : "outside"),
    {onclick: event => select(row, event.shiftKey)},
  ));
  byId("trials").replaceChildren(element("thead", {}, element("tr", {}, ...head)), element("tbody", {}, ...body));
  byId("trials").parentElement.classList.toggle("wide", columns.length > 8);
  const count = value => value.toLocaleString("en");
  byId("rows").textContent = `Rows ${count(view.page * PAGE + Math.min(page.length, 1))} to ${count(view.page * PAGE + page.length)} of ${count(listed.length)}.`
    + (rows.length < DATA.total ? ` This page holds the whole front and a sample of the rest: ${count(rows.length)} of ${count(DATA.total)} trials.` : "")
    + (varying.length > MOST_COLUMNS ? " A design's parameters are shown below when you choose it." : "");
  byId("earlier").disabled = view.page === 0;
  byId("later").disabled = (view.page + 1) * PAGE >= listed.length;
}

function drawDetail() {
  const pair = [view.first, view.second].filter(row => row !== null), two = pair.length === 2;
  const names = pair.map(row => `trial ${numbers[row]}`), differs = cells => two && cells[1] !== cells[2] ? "differs" : "";
  const state = row => [onFront[row] ? "on the front" : STATES[states[row]], DATA.reasons[numbers[row]]].filter(Boolean).join(": ");
  const change = ({mean}) => shown(mean[pair[1]] - mean[pair[0]], 3);
  const filled = table => table.filter(cells => cells.slice(1).some(Boolean));
  byId("detail").replaceChildren(
    grid({columns: ["parameter", ...names], rows: filled([
      ...parameters.map(parameter => [parameter.name, ...pair.map(row => shown(parameterValue(parameter, row)))]),
      ["state", ...pair.map(state)],
      ["seeds", ...pair.map(seedsText)],
    ])}, differs),
    grid({columns: ["metric", ...names, ...two ? ["change"] : []], rows: filled(
      metrics.map(metric => [metric.label, ...pair.map(row => metricText(metric, row)), ...two ? [change(metric)] : []]),
    )}, differs),
  );
  [byId("first").value, byId("second").value] = [numbers[view.first], numbers[view.second] ?? ""];
  byId("evidence").querySelectorAll(".figure").forEach(figure => Plotly.purge(figure));
  byId("evidence").replaceChildren();
  pair.forEach((row, i) => {
    const sections = DATA.evidence[numbers[row]] ?? [];
    for (const section of sections) addSection(byId("evidence"), {...section, title: `${section.title}: ${names[i]}`});
    if (!sections.length && Object.keys(DATA.evidence).length) {
      byId("evidence").append(element("p", {className: "quiet"}, `This page holds no evidence for ${names[i]}.`));
    }
  });
}

function redraw(withDetail = true) {
  if (withDetail) drawDetail();
  drawTable();
  return Promise.all([drawScatter(), byId("parallel").hidden || drawParallel()]);
}

function select(row, second) {
  view[second ? "second" : "first"] = row;
  redraw();
}

// A slider stops at values that feasible designs have, so that no stop is wasted on a gap.
function addSlider(metric, side) {
  const outward = side === "max" ? 1 : -1, given = metric.pick?.[side] ?? null;
  const among = metric.sense && !metric.limit ? front : rows.filter(row => states[row] === 0);
  const values = [...new Set(among.map(row => worst(metric, side, row)).filter(Number.isFinite))].sort((a, b) => outward * (a - b));
  const few = values.filter((_, i) => i % Math.ceil(values.length / STOPS) === 0);
  const stops = [...new Set([...few, ...given === null ? [] : [given]])].sort((a, b) => outward * (a - b));
  if (stops.length < 2 && given === null) return;
  const start = given === null ? stops.length : stops.indexOf(given), output = element("output");
  const input = element("input", {type: "range", min: 0, max: stops.length, value: start, oninput: applyLimits});
  input.dataset.metric = metric.name;
  sliders.push({metric, side, stops, start, input, output});
  byId("sliders").append(element("label", {}, metric.label, input, output));
}

function applyLimits() {
  view.bounds = [];
  for (const {metric, side, stops, input, output} of sliders) {
    const value = stops[input.valueAsNumber];
    output.value = value === undefined ? "any" : `at ${side === "max" ? "most" : "least"} ${shown(value)}`;
    if (value !== undefined) view.bounds.push({metric, side, value});
  }
  const moved = sliders.some(({input, start}) => input.valueAsNumber !== start), before = view.chosen;
  view.chosen = moved ? choose(view.bounds) : rowOf(DATA.chosen);
  const verdict = view.chosen === null ? "No design qualifies." : `Recommended: trial ${numbers[view.chosen]}.`;
  const limits = view.bounds.map(({metric, side, value}) => `${metric.name} ${side === "max" ? "≤" : "≥"} ${shown(value)}`).join(", ");
  byId("live").textContent = verdict;
  Object.assign(byId("moved"), {hidden: !moved, textContent: `With your limits (${limits || "none"}): ${verdict} This box is for the study's own.`});
  if (view.chosen !== before && view.chosen !== null) view.first = view.chosen;
  return redraw(view.chosen !== before || !byId("detail").hasChildNodes());
}

async function explore() {
  byId("explore").hidden = byId("design").hidden = false;
  byId("parallel").hidden = objectives.length < 3 || !front.length;
  const across = objectives.find(metric => metric !== primary) ?? TRIAL;
  for (const [id, first] of [["across", across], ["up", primary]]) {
    byId(id).append(...axes.map(metric => element("option", {selected: metric === first}, metric.label)));
    byId(id).onchange = drawScatter;
  }
  for (const metric of mainMetrics) {
    const limited = side => [metric.limit, metric.pick].some(limit => (limit?.[side] ?? null) !== null);
    for (const side of ["max", "min"]) if (limited(side) || metric.sense === (side === "max" ? "min" : "max")) addSlider(metric, side);
  }
  byId("limits").hidden = !sliders.length;
  byId("shown").value = front.length > 1 ? "front" : "all";
  const turn = pages => () => {
    view.page = pages ? view.page + pages : 0;
    drawTable();
  };
  [byId("shown").onchange, byId("earlier").onclick, byId("later").onclick] = [turn(0), turn(-1), turn(1)];
  byId("reset").onclick = () => {
    for (const {input, start} of sliders) input.value = start;
    applyLimits();
  };
  byId("first").onchange = event => select(rowOf(event.target.valueAsNumber) ?? view.first, false);
  byId("second").onchange = event => select(rowOf(event.target.valueAsNumber), true);
  await applyLimits();
  for (const figure of [byId("scatter"), byId("parallel")].filter(each => !each.hidden)) {
    figure.on("plotly_click", ({points, event}) => select(points[0].customdata, event.shiftKey));
  }
}

(async () => {
  if (rows.length) await explore();
  byId("sections").querySelectorAll(".figure").forEach((target, i) => draw(target, DATA.figures[i]));
  document.querySelectorAll("section:not([hidden], #answer) > h2").forEach((title, i) => {
    title.id = `part-${i}`;
    byId("contents").append(element("a", {href: `#part-${i}`}, title.textContent));
  });
  document.body.dataset.ready = "true";
})();
