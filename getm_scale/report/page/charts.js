// The charts below the map.

const BLUES = [
  [0, "#f7f9fc"],
  [0.15, "#cfdff3"],
  [0.5, "#6d9fdb"],
  [1, "#1c437f"],
];
const GREYS = [
  [0, "#f1f2f4"],
  [1, "#8b939e"],
];
const sentence = (text) => element("div", {}, text);
const rowShares = (rows) => rows.map((row) => row.map((value) => value / (sum(row) || 1)));
const dot = (colour, shape) => `<span style="color:${colour}">${shape}</span>`;

// An edge of a matrix: a label for each row or column, long and short, and what a tooltip calls it.
const clusterEdge = {
  long: (length) =>
    data.charted.map((n) => `${plain(clusterOf(n).name, length)} <b>${n}</b> ${dot(clusterOf(n).colour, "●")}`),
  short: data.charted.map((n) => `${n}<br>${dot(clusterOf(n).colour, "●")}`),
  tag: (at) => clusterTag(data.charted[at]),
};
const topicEdge = {
  short: data.charted_topics.map((n) => `T${n}<br>${dot(data.topics[n].colour, "■")}`),
  tag: (at) => topicTag(data.charted_topics[at]),
};
const labelEdge = {
  long: (length) => data.confusion.labels.map((label) => plain(label, length)),
  tag: (at) => element("b", {}, data.confusion.labels[at]),
};

/** A heat map of shares. Those on the diagonal, if given, are grey and have a scale of their own. */
function drawMatrix(chart, { rows, columns, shares, diagonal, text, describe }) {
  const room = chart.parentElement.clientWidth - 30,
    narrow = room < 600;
  const margin = { l: narrow ? 135 : 240, r: 8, t: 42, b: 8 };
  const cell = Math.max(
    columns === topicEdge ? 26 : 19,
    Math.min((room - margin.l - margin.r) / columns.short.length, 84),
  );
  const width = margin.l + margin.r + cell * columns.short.length;
  const height = margin.t + margin.b + shares.length * (shares.length > 20 ? 18 : 30);
  const layer = (value, settings) => {
    const z = shares.map((row, y) => row.map((share, x) => value(y, x, share)));
    const labels = z.map((row, y) => row.map((share, x) => (cell >= 34 && share >= 0.005 ? text(y, x, share) : "")));
    const lettering = cell >= 34 ? { text: labels, texttemplate: "%{text}", textfont: { size: 11 } } : {};
    return {
      type: "heatmap",
      z,
      zmin: 0,
      xgap: 1,
      ygap: 1,
      showscale: false,
      hoverongaps: false,
      ...lettering,
      ...settings,
    };
  };
  const zmax = Math.max(0.01, ...shares.flat());
  const traces = [layer((y, x, share) => (diagonal && x === y ? null : share), { colorscale: BLUES, zmax })];
  if (diagonal) traces.push(layer((y, x) => (x === y ? diagonal[y] : null), { colorscale: GREYS, zmax: 1 }));
  const ticks = (labels) => ({
    tickvals: [...labels.keys()],
    ticktext: labels,
    ticks: "",
    showgrid: false,
    automargin: false,
  });
  const layout = {
    width,
    height,
    margin,
    xaxis: axis({ ...ticks(columns.short), side: "top", tickangle: 0, tickfont: { size: 11 } }),
    yaxis: axis({ ...ticks(rows.long(narrow ? 14 : 30)), autorange: "reversed" }),
  };
  chart.style.width = `${width}px`;
  return draw(chart, traces, layout, ({ x, y, z }) => [rows.tag(y), columns.tag(x), sentence(describe(y, x, z))]);
}

const offDiagonal = (rows) => rows.map((row, y) => row.map((value, x) => (x === y ? 0 : value)));

function drawLinks(chart) {
  return drawMatrix(chart, {
    rows: clusterEdge,
    columns: clusterEdge,
    shares: rowShares(offDiagonal(data.links)),
    diagonal: data.charted.map((number) => clusterOf(number).inside),
    text: (y, x, share) => percent(share),
    describe: (y, x, share) =>
      `${count(data.links[y][x])} links; ${percent(share)} ${x === y ? "stay inside" : "of those that leave the first"}`,
  });
}

function drawMixes(chart) {
  return drawMatrix(chart, {
    rows: clusterEdge,
    columns: topicEdge,
    shares: data.mixes,
    text: (y, x, share) => (share >= 0.095 ? percent(share) : ""),
    describe: (y, x, share) => `${percent(share)} of the cluster's text`,
  });
}

function drawConfusion(chart) {
  const { counts } = data.confusion;
  return drawMatrix(chart, {
    rows: labelEdge,
    columns: clusterEdge,
    shares: rowShares(counts),
    text: (y, x) => count(counts[y][x]),
    describe: (y, x, share) => `${count(counts[y][x])} nodes; ${percent(share)} of the label`,
  });
}

function drawOverlaps(chart) {
  const { shared } = data.overlaps;
  return drawMatrix(chart, {
    rows: clusterEdge,
    columns: clusterEdge,
    shares: offDiagonal(shared).map((row, y) => row.map((members) => members / (shared[y][y] || 1))),
    diagonal: shared.map(() => 0.1),
    text: (y, x, share) => (x === y ? count(shared[y][y]) : percent(share)),
    describe: (y, x) => `${count(shared[y][x])} members${x === y ? "" : " in common"}`,
  });
}

function drawMemberships(chart) {
  const y = data.overlaps.histogram,
    x = y.map((_, at) => at + 1);
  const layout = { height: 230, xaxis: wholeNumbers("communities", x), yaxis: axis({ title: { text: "nodes" } }) };
  const tip = (point) => [sentence(`${count(point.y)} nodes are in ${point.x}`)];
  return draw(chart, [{ type: "bar", x, y, marker: { color: ACCENT } }], layout, tip);
}

function drawHierarchy(chart) {
  const boxes = new Map();
  data.clusters.forEach(({ name, colour, size }, number) => {
    const path = [];
    data.branching.reduceRight(
      (rest, children) => (path.unshift(rest % children), Math.floor(rest / children)),
      number,
    );
    for (let depth = 0; depth <= path.length; depth++) {
      const id = ["all", ...path.slice(0, depth)].join("."),
        isLeaf = depth === path.length;
      const lines = [`<b>${number}</b>`, ...name.split(", ").map((word) => plain(word))];
      const leaf = { label: lines.join("<br>"), colour, ink: "white", number };
      const branch = {
        label: id.replace("all.", "branch "),
        colour: depth % 2 ? RULE : "white",
        ink: INK,
        number: null,
      };
      if (!boxes.has(id)) boxes.set(id, { size: 0, ...(isLeaf ? leaf : branch) });
      boxes.get(id).size += size;
    }
  });
  const ids = [...boxes.keys()],
    column = (name) => ids.map((id) => boxes.get(id)[name]);
  const trace = {
    type: "treemap",
    ids,
    parents: ids.map((id) => id.split(".").slice(0, -1).join(".")),
    branchvalues: "total",
    labels: column("label"),
    values: column("size"),
    marker: { colors: column("colour") },
    textfont: { size: 14, color: column("ink") },
  };
  return draw(chart, [trace], { height: 480 }, ({ id }) => {
    const { label, size, number } = boxes.get(id);
    return [number === null ? sentence(label) : clusterTag(number), sentence(`${count(size)} nodes`)];
  });
}

function drawPeriods(chart, series, height, tickformat, tip) {
  const x = data.time.periods.map((period) => plain(period));
  const traces = series.map(({ y, colour }) => ({ type: "bar", x, y, marker: { color: colour } }));
  const layout = {
    height,
    barmode: "stack",
    bargap: 0.08,
    margin: { l: 52, r: 8, t: 8, b: 26 },
    xaxis: axis({
      type: "category",
      nticks: Math.floor(chart.clientWidth / (30 + 8 * x[0].length)),
      tickangle: 0,
      automargin: false,
      showgrid: false,
    }),
    yaxis: axis({ tickformat, nticks: 6, automargin: false }),
  };
  return draw(chart, traces, layout, tip);
}

function drawVolume(chart) {
  const tip = ({ x, y }) => [sentence(`${x}: ${count(y)} nodes`)];
  return drawPeriods(chart, [{ y: data.time.totals, colour: SOFT }], 140, "~s", tip);
}

function drawShares(chart, shares, numbers, groups, edge) {
  const series = shares.map((y, at) => ({ y, colour: groups[numbers[at]].colour }));
  const tip = ({ curveNumber, x, y }) => [edge.tag(curveNumber), sentence(`${x}: ${percent(y)}`)];
  chart.after(element("div", { class: "legend" }, ...numbers.map((_, at) => edge.tag(at))));
  return drawPeriods(chart, series, 320, ".0%", tip);
}

function wholeNumbers(title, x) {
  return axis({ title: { text: title, standoff: 6 }, showgrid: false, dtick: x.at(-1) - x[0] < 8 ? 1 : undefined });
}

function drawCurve(chart, { x_title, x, y, chosen }) {
  const marker = {
    size: x.map((value) => (value === chosen ? 12 : x.length > 40 ? 0 : 5)),
    opacity: 1,
    line: { width: 0 },
  };
  const trace = { type: "scatter", mode: "lines+markers", x, y, marker, line: { color: ACCENT, width: 2 } };
  const title = chosen === null ? x_title : `${x_title} (the run has ${chosen})`;
  const tip = (point) => [sentence(`${x_title} ${point.x}: ${point.y.toPrecision(5)}`)];
  return draw(chart, [trace], { height: 190, hovermode: "x", xaxis: wholeNumbers(title, x), yaxis: axis() }, tip);
}

const CHARTS = {
  "links-chart": drawLinks,
  "mixes-chart": drawMixes,
  "overlaps-chart": drawOverlaps,
  "memberships-chart": drawMemberships,
  "hierarchy-chart": drawHierarchy,
  "volume-chart": drawVolume,
  "cluster-time-chart": (chart) => drawShares(chart, data.time.clusters, data.charted, data.clusters, clusterEdge),
  "topic-time-chart": (chart) => drawShares(chart, data.time.topics, data.charted_topics, data.topics, topicEdge),
  "confusion-chart": drawConfusion,
  ...Object.fromEntries(data.curves.map((curve, at) => [`curve-${at}`, (chart) => drawCurve(chart, curve)])),
};

async function drawPage() {
  await drawMap();
  for (const [id, drawChart] of Object.entries(CHARTS)) {
    await new Promise((resolve) => setTimeout(resolve)); // lets the map answer while the rest is drawn
    if (byId(id)) await drawChart(byId(id));
  }
  document.body.dataset.drawn = "all";
}

drawPage();
