// Elements, numbers and figures. Users' text only ever becomes a text node, or is escaped for Plotly.

const [BLUE, VERMILION, GREEN, PURPLE, ORANGE, GREY] = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#9AA0A6"];
const byId = id => document.getElementById(id);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const literal = text => String(text).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function shown(value, digits = 6) {
  if (value === null || Number.isNaN(value)) return "";
  if (typeof value !== "number" || (Number.isInteger(value) && Math.abs(value) < 1e15)) return String(value);
  const short = Number(value.toPrecision(digits));
  return Math.abs(short) < 1e-4 ? short.toExponential() : String(short);
}

function metricText(metric, row) {
  const mean = metric.mean[row], half = metric.half?.[row];
  if (Number.isNaN(mean)) return metric.unproven?.[row] ? "unproven" : "";
  const flag = metrics.find(other => other.name === metric.caveat)?.mean[row] > 0 ? ` (${metric.caveat})` : "";
  const decimals = Math.max(1 - Math.floor(Math.log10(half)), 0);
  if (!(half > 0)) return shown(mean) + flag;
  return (decimals > 8 ? `${shown(mean)} ± ${shown(half, 2)}` : `${mean.toFixed(decimals)} ± ${half.toFixed(decimals)}`) + flag;
}

// A unit and basis go on a second line.
function headingParts(label) {
  const at = label.endsWith(")") ? label.lastIndexOf(" (") : -1;
  return at < 0 ? [label] : [label.slice(0, at), element("small", {}, label.slice(at + 2, -1))];
}

const tableRow = (cells, className = "") =>
  element("tr", {className}, ...cells.map(cell => element("td", {className: cell.length < 24 ? "short" : ""}, cell)));

function grid({columns, rows: cells, caption}, classOf = () => "") {
  const head = element("tr", {}, ...columns.map(label => element("th", {}, ...headingParts(label))));
  const table = element("table", {}, element("thead", {}, head), element("tbody", {}, ...cells.map(row => tableRow(row, classOf(row)))));
  if (caption) table.prepend(element("caption", {}, caption));
  return element("div", {className: columns.length > 8 ? "table wide" : "table"}, table);
}

// 1, 2 and 5 of each decade where there is room for them.
function logTicks(values) {
  const [low, high] = extent(values.filter(value => value > 0)), decades = Math.log10(high / low);
  const exponentformat = low < 1e-3 || high > 1e7 ? "power" : "none";
  return {dtick: decades < 2.5 ? "D2" : Math.ceil(decades / 10), minorloglabels: "complete", exponentformat};
}

function draw(target, {data, layout}) {
  const whole = {
    height: 440, margin: {t: 40, r: 20, b: 55, l: 70}, hovermode: "closest", showlegend: true,
    font: {family: "system-ui, sans-serif", size: 13}, legend: {orientation: "h", x: 0, y: 1.02, yanchor: "bottom"},
    ...structuredClone(layout),
  };
  for (const name of ["xaxis", "yaxis"]) {
    const logarithmic = whole[name]?.type === "log" ? logTicks(data.flatMap(trace => trace[name[0]])) : {};
    whole[name] = {automargin: true, zeroline: false, ...logarithmic, ...whole[name]};
  }
  target.style.height = `${whole.height}px`;
  return Plotly.react(target, data, whole, {responsive: true, displaylogo: false, showSendToCloud: false});
}

function addSection(parent, {title, text, tables, figures}) {
  const section = element("section", {}, element("h3", {}, title), ...text.map(paragraph => element("p", {}, paragraph)));
  parent.append(section);
  for (const figure of figures) draw(section.appendChild(element("div", {className: "figure"})), figure);
  section.append(...tables.map(table => grid(table)));
}
