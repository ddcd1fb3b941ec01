// The trials, and the rule that recommends one. `choose` mirrors dse/analysis/ranking.py.

const ARRAYS = {u1: Uint8Array, u4: Uint32Array, f4: Float32Array, f8: Float64Array};
const STATES = ["ok", "infeasible", "failed", "unproven"];

function column(text) {
  if (!text) return undefined;
  const binary = atob(text.slice(2)), bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  return new ARRAYS[text.slice(0, 2)](bytes.buffer);
}

const [numbers, states, onFront, fresh, seeds] = ["numbers", "states", "front", "fresh", "seeds"].map(name => column(DATA[name]));
const rows = Array.from(numbers.keys());
const front = rows.filter(row => onFront[row]);
const parameters = DATA.parameters.map(parameter => ({...parameter, values: column(parameter.values)}));
const metrics = DATA.metrics.map((metric, index) => ({
  ...metric, index, sign: metric.sense === "max" ? -1 : 1,
  ...Object.fromEntries(["mean", "half", "least", "most", "unproven"].map(part => [part, column(metric[part])])),
  ranked: column(metric.ranked ?? metric.mean),
}));
const objectives = metrics.filter(metric => metric.sense);
const primary = metrics.find(metric => metric.name === DATA.primary);
const ranges = objectives.map(metric => extent(front.map(row => metric.sign * metric.mean[row])));

function extent(values) {
  let low = Infinity, high = -Infinity;
  for (const value of values) {
    if (value < low) low = value;
    if (value > high) high = value;
  }
  return [low, high];
}

function rowOf(number) {
  const row = number === null ? -1 : numbers.indexOf(number);
  return row < 0 ? null : row;
}

const seedsText = row => seeds?.[row] ? `${seeds[row]} ${fresh[row] ? "fresh" : "searched"}` : "";

function parameterValue(parameter, row) {
  const value = parameter.levels ? parameter.levels[parameter.values[row]] : parameter.values[row];
  return Number.isNaN(value) ? null : value;
}

// The replicate that comes nearest to a bound on that side. NaN meets none.
function worst(metric, side, row) {
  if (metric.unproven?.[row]) return NaN;
  const extreme = (side === "max" ? metric.most : metric.least)?.[row];
  return Number.isFinite(extreme) ? extreme : metric.mean[row];
}

function meets(row, bounds) {
  return states[row] === 0 && bounds.every(({metric, side, value}) => {
    const beyond = (side === "max" ? 1 : -1) * (worst(metric, side, row) - value);
    return beyond <= Math.abs(value) * (metric.mean instanceof Float32Array ? 1e-7 : 1e-12);
  });
}

const costsOf = row => objectives.map(({sign, ranked}) => sign * ranked[row]);

// In ascending order, a design can only be beaten by one that has been kept. The latest are the likeliest to.
function undominated(designs) {
  const order = (a, b) => a.costs.map((cost, i) => Math.sign(cost - b.costs[i])).find(Boolean) ?? 0;
  const kept = [];
  for (const design of [...designs].sort(order)) {
    const beats = other => other.costs.every((cost, i) => cost <= design.costs[i]) && order(other, design) < 0;
    const rivals = objectives.length < 3 ? kept.slice(-1) : kept;
    if (design.unbeaten || !rivals.findLast(beats)) kept.push(design);
  }
  return kept;
}

// From the best upwards, values within the resolution of a group's first take its value.
function merged(designs) {
  const groups = objectives.map(({resolution}, i) => {
    const levels = [...new Set(designs.map(design => design.costs[i]))].sort((a, b) => a - b);
    const span = levels.at(-1) - levels[0], whole = levels.every(Number.isInteger);
    const besideZero = levels.includes(0) ? 2 ** -51 * Math.min(Math.max(-levels[0], levels.at(-1)), 1) : 0;
    const rounding = value => whole ? 0 : Math.max(Math.min(Math.abs(value) * 2 ** -22, span / 1000), besideZero);
    const reach = value => resolution === null ? rounding(value) : resolution * (1 + 1e-9);
    let first = -Infinity;
    return new Map(levels.map(value => [value, first = value - first <= reach(value) ? first : value]));
  });
  return designs.map(design => ({...design, costs: design.costs.map((cost, i) => groups[i].get(cost))}));
}

// Halved, since a difference of two floats may overflow.
function share(value, low, high) {
  return Math.min((value / 2 - low / 2) / (high / 2 - low / 2), 1e50);
}

// The front of the designs within the bounds sets the scale. One that is on the whole front is on that too.
function choose(bounds) {
  const passing = rows.filter(row => meets(row, bounds)).map(row => ({row, costs: costsOf(row), unbeaten: onFront[row]}));
  const best = undominated(merged(undominated(passing))).map(({row}) => ({row, costs: costsOf(row)}));
  const scales = objectives.map((_, i) => extent(best.map(design => design.costs[i])));
  const total = objectives.reduce((sum, metric) => sum + metric.weight, 0);
  for (const design of best) {
    const scaled = scales.map(([low, high], i) => high > low ? share(design.costs[i], low, high) : 0);
    const terms = scaled.map((value, i) => total ? value * objectives[i].weight / total : value ** 2);
    design.score = Math.round(terms.reduce((sum, term) => sum + term) * 1e9);
  }
  const last = objectives.indexOf(primary);
  best.sort((a, b) => a.score - b.score || Math.sign(a.costs[last] - b.costs[last]) || a.row - b.row);
  return best[0]?.row ?? null;
}
