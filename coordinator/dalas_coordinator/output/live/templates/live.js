"use strict";
const find = (selector) => document.querySelector(selector);
const given = JSON.parse(find("#given").textContent);
const PATIENCE_MS = 5000; // For an answer, before the connection counts as lost.
const RETRY_MS = 1000;

// Users' text reaches the page only through this. Text that has not changed stays selected.
function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

function tint(element, role) {
  element.style.setProperty("--own", `var(--${role})`);
}

// Gives `parent` one copy of a template for each item.
function list(parent, template, items, fill) {
  const model = find(template).content.firstElementChild;
  const copies = parent.querySelectorAll(`:scope > ${model.localName}`);
  items.forEach((item, index) => fill(copies[index] ?? parent.appendChild(model.cloneNode(true)), item));
  for (const spare of [...copies].slice(items.length)) spare.remove();
}

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

function clock(time_s) {
  const text = new Date(1000 * time_s).toISOString().slice(14, 19);
  return time_s < 3600 ? text.replace(/^0/, "") : `${Math.floor(time_s / 3600)}:${text}`;
}

function fixed(value, digits = 0) {
  return value === null ? "" : value.toFixed(digits).replace(/^-([0.]+$)/, "$1").replace("-", "−");
}

const nameOf = (one) => (one.noise ? `noise ${one.id}` : one.id);

function announce(headline, phase, role) {
  write(find("h1"), headline);
  write(find("#phase"), phase);
  find("#phase").style.color = `var(--${role})`;
}

function drawHeader({ phase, t_s, sources, nodes }) {
  const speaking = sources.filter((one) => one.sounding && !one.noise).map((one) => one.id);
  const who = new Intl.ListFormat("en-GB").format(speaking) || "Nobody";
  const troubled = nodes.filter((node) => node.state !== "listening").length;
  const headline = `${who} ${speaking.length > 1 ? "are" : "is"} speaking`;
  if (phase === "starting") announce("Waiting for the nodes", "Starting", "muted");
  else if (phase === "stopped") announce("The stream has stopped", "Stopped", "muted");
  else if (troubled) announce(headline, `Listening, ${troubled} node${troubled > 1 ? "s" : ""} in trouble`, "degraded");
  else announce(headline, "Listening", "ok");
  write(find("#clock"), clock(t_s));
}

function drawSources({ sources, colours, notes, chart, t_s, bin_s }) {
  find("#nobody").hidden = sources.some((one) => !one.noise);
  find("#sources").hidden = !sources.length;
  write(find("#where"), { plan: "x, y (m)", compass: "Bearing" }[chart] ?? "");
  list(find("#sources tbody"), "#source", sources, (row, one) => {
    const bearing = one.azimuth_deg === null ? "" : `${Math.round(one.azimuth_deg + 360) % 360}°`;
    const place = one.position?.slice(0, 2).map((metres) => fixed(metres, 1)).join(", ");
    tint(row, colours[one.id]);
    row.classList.toggle("sounding", one.sounding);
    write(row.querySelector(".name"), nameOf(one));
    write(row.cells[1], place ?? bearing);
    write(row.cells[2], clock(one.total_s));
    const steps = one.history_s.map((heard_s) => `V${1 - Math.min(heard_s / bin_s, 1)}h${bin_s}`);
    row.querySelector("svg").setAttribute("viewBox", `0 0 ${t_s} 1`);
    row.querySelector("path").setAttribute("d", `M0,1${steps.join("")}V1Z`);
  });
  find("#notes").hidden = !notes.length;
  list(find("#notes"), "#note", [...notes].reverse(), (item, note) => {
    write(item.querySelector("time"), clock(note.t_s));
    write(item.querySelector("bdi"), note.text);
  });
}

// The backdrop's floor is the room, or the compass's dial, so its box gives the scale.
function drawChart(svg, kind, board) {
  const box = svg.querySelector('[fill="var(--floor)"]').getBBox();
  const within = (share) => Math.min(Math.max(share, 0), 1);
  const at = (right, up) => [box.x + within(right) * box.width, box.y + within(1 - up) * box.height];
  const onPlan = (point_m) =>
    at(...[0, 1].map((axis) => (point_m[axis] - given.room.origin_m[axis]) / given.room.size_m[axis]));
  const onDial = (deg) => at(...[Math.cos, Math.sin].map((f) => (1 + f((deg * Math.PI) / 180)) / 2));

  const under = svg.querySelector(".under") ?? svg.appendChild(shape("g", { class: "under" }));
  if (kind === "plan") under.replaceChildren(...trails(board, onPlan), ...crosses(board, onPlan));
  const marks = new Map([...svg.querySelectorAll(".source")].map((mark) => [mark.dataset.id, mark]));
  for (const one of board.sources) {
    const place = kind === "plan" ? one.position : one.azimuth_deg;
    if (place === null) continue;
    const [x, y] = (kind === "plan" ? onPlan : onDial)(place);
    const mark = marks.get(one.id) ?? svg.appendChild(sourceMark(one));
    marks.delete(one.id);
    tint(mark, board.colours[one.id]);
    mark.classList.toggle("sounding", one.sounding);
    mark.style.transform = `translate(${x}px, ${y}px)`;
    mark.style.opacity = one.turns_s.length ? 1 : 0.5;
  }
  for (const mark of marks.values()) mark.remove();
}

function sourceMark(one) {
  return shape(
    "g",
    { class: "source", "data-id": one.id },
    shape("circle", { class: "glow", r: 17 }),
    one.noise
      ? shape("path", { class: "mark", d: "M-7,0 0,-7 7,0 0,7Z" })
      : shape("circle", { class: "mark", r: 8 }),
    shape("text", { y: -15 }, one.id),
  );
}

// A trail fades with age, and breaks where its speaker paused.
function* trails({ sources, colours, t_s }, onPlan) {
  for (const { id, trail } of sources) {
    const steps = trail.slice(1).flatMap(([stop_s, ...stop_m], index) => {
      const [start_s, ...start_m] = trail[index];
      if (stop_s - start_s > given.pause_s) return [];
      const opacity = 0.6 * (1 - (t_s - stop_s) / given.trail_s);
      return shape("path", { d: `M${onPlan(start_m)} ${onPlan(stop_m)}`, "stroke-opacity": opacity });
    });
    const group = shape("g", { class: "trail", "stroke-linecap": "butt" }, ...steps);
    tint(group, colours[id]);
    yield group;
  }
}

function* crosses({ nodes }, onPlan) {
  const places_m = new Map(given.places_m);
  for (const { id, state } of nodes) {
    if (state === "listening" || !places_m.has(id)) continue;
    const d = `M${onPlan(places_m.get(id))}m-7,-7 l14,14 m0,-14 l-14,14`;
    const cross = shape("path", { class: "trouble", d });
    tint(cross, given.statuses[state]);
    yield cross;
  }
}

function drawTimeline({ sources, colours, t_s }) {
  const from_s = Math.max(t_s - given.recent_s, 0);
  const step_s = find("#sheet").clientWidth < 700 ? 10 : 5;
  const ticks_s = [];
  for (let at_s = step_s * Math.ceil(from_s / step_s); at_s < from_s + given.recent_s; at_s += step_s)
    ticks_s.push(at_s);
  list(find("#ticks"), "#tick", ticks_s, (tick, at_s) => {
    tick.style.left = `${(100 * (at_s - from_s)) / given.recent_s}%`;
    write(tick, clock(at_s));
  });
  const recent = sources.filter((one) => one.turns_s.length);
  find("#recent").hidden = !sources.length;
  list(find("#names"), "#name", recent, (name, one) => {
    tint(name, colours[one.id]);
    write(name, nameOf(one));
  });
  list(find("#lanes"), "#lane", recent, (lane, one) => {
    const bar = ([start_s, stop_s]) => `M${Math.max(start_s - from_s, 0)},1H${stop_s - from_s}v2H${Math.max(start_s - from_s, 0)}Z`;
    tint(lane, colours[one.id]);
    lane.querySelector("svg").setAttribute("viewBox", `0 0 ${given.recent_s} 4`);
    lane.querySelector("path").setAttribute("d", one.turns_s.map(bar).join(""));
  });
}

function drawNodes({ nodes }) {
  list(find("#health"), "#node", nodes, (body, node) => {
    const [row, below] = body.rows;
    const level = 1 - (node.level_db ?? given.quietest_db) / given.quietest_db;
    const load = node.load === null ? "" : `${fixed(100 * node.load)}%`;
    tint(row, given.statuses[node.state]);
    write(row.querySelector("bdi"), node.id);
    write(row.querySelector(".status"), node.state);
    below.hidden = !node.reason;
    write(below.querySelector("bdi"), node.reason);
    row.querySelector(".meter div div").style.width = `${100 * Math.min(Math.max(level, 0), 1)}%`;
    [fixed(node.level_db), load, fixed(node.drift_ppm), fixed(node.overruns), fixed(node.gaps), fixed(node.lost_s, 1)]
      .forEach((text, index) => write(row.cells[3 + index], text));
  });
}

let shown = null;

function draw(board) {
  shown = board;
  document.body.classList.remove("lost");
  for (const part of [drawHeader, drawSources, drawTimeline, drawNodes]) part(board);
  const charts = [...document.querySelectorAll(".chart")];
  const chosen = board.sources.length ? board.chart : charts[0]?.id;
  for (const chart of charts) {
    chart.hidden = chart.id !== chosen;
    for (const svg of chart.querySelectorAll("svg"))
      if (svg.getClientRects().length) drawChart(svg, chart.id, board);
  }
}

// The next board is asked for once this one is on the screen, so a hidden tab asks for none.
function connect() {
  const line = new WebSocket(`ws://${location.host}/${location.pathname.split("/")[1]}/board`);
  let timer = setTimeout(lose, PATIENCE_MS);

  function hangUp() {
    clearTimeout(timer);
    line.onclose = line.onmessage = null;
    line.close();
  }

  function lose() {
    hangUp();
    document.body.classList.add("lost");
    announce("Connection lost", "Trying again", "dropped");
    setTimeout(connect, RETRY_MS);
  }

  line.onclose = lose;
  line.onmessage = ({ data }) => {
    clearTimeout(timer);
    draw(JSON.parse(data));
    if (shown.phase === "stopped") return hangUp();
    requestAnimationFrame(() => {
      if (line.readyState !== WebSocket.OPEN) return;
      line.send("next");
      timer = setTimeout(lose, PATIENCE_MS);
    });
  };
}

addEventListener("resize", () => shown?.phase === "stopped" && draw(shown));
connect();
