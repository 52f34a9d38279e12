import { ask, byId, bytes, chart, count, duration, html, number, recent, show, smoothed } from "./dom.js";
import { openState } from "./state.js";
import { drawTopology } from "./topology.js";

function drawTiles(status) {
  const series = (name) => (status.history ?? []).map((reading) => reading[name]);
  const rate = (name) => `${number(recent(series(name)))}/s`;
  const tile = (name, value, note, values, tone = "") =>
    html("div", `card tile ${tone}`, html("h2", "", name), html("div", "figure", html("b", "", value), html("span", "note", note)), chart(values));
  return [
    tile("Read", rate("read"), `${number(status.read)} in all`, smoothed(series("read"))),
    tile("Written", rate("written"), `${number(status.written)} in all`, smoothed(series("written"))),
    tile("Lag", number(status.lag), "to read", series("lag")),
    tile("Watermark delay", duration(series("delay").at(-1) ?? 0), "", series("delay")),
    tile("Late", number(status.late_count), rate("late"), smoothed(series("late")), status.late_count ? "amber" : ""),
    tile("Dead letters", number(status.dead_count), rate("dead"), smoothed(series("dead")), status.dead_count ? "red" : ""),
    tile("State", bytes(status.memory), `disk ${bytes(status.disk)}`, series("memory")),
  ];
}

function drawTask(task, holdup) {
  const inputs = task.inputs ?? [], lag = inputs.reduce((sum, input) => sum + input.lag, 0);
  const progress = `${Math.floor((100 * task.restored) / Math.max(task.restored + task.restore_lag, 1))}%`;
  const state = task.state === "running" ? lag > 0 && `lag ${number(lag)}` : `${task.state} ${task.restore_lag ? progress : ""}`;
  const chip = html("span", `task ${task.state}${inputs.some((input) => input.partition === holdup) ? " holds" : ""}`, html("b", "", `p${task.partition}`), state);
  chip.title = [
    `Task ${task.stage}/${task.partition} is ${task.state}, with ${bytes(task.memory)} of state in memory`,
    ...inputs.map((input) => `${input.partition} is at offset ${input.offset}, with a lag of ${input.lag}`),
    ...(task.restore_lag ? [`${task.restore_lag} changelog records to go`] : []),
  ].join("\n");
  return chip;
}

function drawTasks({ tasks, stages, holdup }) {
  if (!tasks.length) return html("p", "empty", "This instance has no tasks.");
  return stages.map((name, stage) => {
    const own = tasks.filter((task) => task.stage === stage);
    const lag = own.flatMap((task) => task.inputs ?? []).reduce((sum, input) => sum + input.lag, 0);
    return html("div", "stage",
      html("div", "about", html("b", "", name), html("span", "note", own.length ? `lag ${number(lag)}` : "on other instances")),
      html("div", "chips", own.map((task) => drawTask(task, holdup))));
  });
}

function stageNames(nodes) {
  const stages = [];
  for (const node of nodes) (stages[node.stage] ??= []).push(node);
  return stages.map((own) => {
    const names = (wanted) => [...new Set(own.filter(wanted).map((node) => node.reads ?? node.name))].join(", ");
    return names((node) => node.reads) || names((node) => node.stateful) || names((node) => node.name);
  });
}

const clock = (time) => (isNaN(time) ? "" : time.toISOString().slice(11, 23).replace(".000", ""));

function whyLate({ reason, window, watermark }) {
  const [start, end] = (window.match(/-?\d+/g) ?? []).map((ms) => clock(new Date(+ms)));
  if (!end) return "No window holds its time";
  if (reason === "unmatched") return `No match in the window ${start}–${end}`;
  return `Missed the window ${start}–${end} (watermark ${clock(new Date(+watermark))})`;
}

const drawSamples = (tone, none, causeOf, placeOf) => (samples) => !samples.length ? html("p", "empty", none) : samples.map((sample) =>
  html("div", "sample",
    html("div", `cause ${tone}`, causeOf(sample.headers)),
    html("div", "note", `${clock(new Date(sample.at)).slice(0, 8)} UTC · ${sample.headers.origin} · ${placeOf(sample)}`),
    html("pre", "", sample.key && html("b", "", sample.key, " "), sample.value)));

function say(question, sentence, level, partition) {
  byId("why").className = `card ${level}`;
  byId("question").textContent = question;
  show(byId("sentence"), [sentence, partition], () => {
    const at = partition ? sentence.lastIndexOf(partition) : -1;
    return at < 0 ? sentence : [sentence.slice(0, at), html("mark", "", partition), sentence.slice(at + partition.length)];
  });
}

function draw(status) {
  const { why, nodes, tasks = [] } = status;
  document.title = `${status.app} · Millrace`;
  byId("app").textContent = status.app;
  Object.assign(byId("ready"), { hidden: false, className: `pill ${status.ready ? "green" : "amber"}`, textContent: status.ready ? "Ready" : "Not ready" });
  byId("instance").textContent = [new URL(status.url).host, status.members && count(status.members, "instance"), count(status.commits, "commit"),
    status.failed_commits && `${number(status.failed_commits)} failed`].filter(Boolean).join(" · ");
  byId("task-note").textContent = ["running", "restoring", "standby"].map((state) => [tasks.filter((task) => task.state === state).length, state])
    .filter(([n]) => n).map((words) => words.join(" ")).join(", ");
  say("Why is there no output?", why.sentence, why.level, why.partition);
  byId("tiles").replaceChildren(...drawTiles(status));
  show(byId("topology"), { nodes, holdup: why.partition, everyOperator: byId("every").checked }, drawTopology);
  show(byId("tasks"), { tasks, stages: stageNames(nodes), holdup: why.partition }, drawTasks);
  show(byId("late"), status.late ?? [], drawSamples("amber", "No late record has been written to a topic.", whyLate, (sample) => `to ${sample.topic}`));
  show(byId("dead"), status.dead_letters ?? [], drawSamples("red", "No record has failed.", (headers) => headers.cause, (sample) => `in ${sample.headers.operator}`));
}

let timer;

async function refresh() {
  let status, refusal;
  try {
    status = JSON.parse(await ask("api/status"));
    await openState();
  } catch (error) {
    refusal = error;
  }
  clearTimeout(timer);
  timer = setTimeout(refresh, 1000);
  byId("login").hidden = refusal?.status !== 401;
  document.body.classList.toggle("stale", Boolean(refusal));
  if (!refusal) {
    byId("live").hidden = false;
    draw(status);
  } else if (refusal.status === 401) {
    say("This console shows data", sessionStorage.getItem("token") ? "That token is wrong." : "Enter the service's token to see it.", "waiting");
  } else if (refusal.status) {
    say("The instance refuses", refusal.message, "trouble");
  } else {
    say("The instance does not answer", "It has stopped, or the network is down. This page keeps trying.", "trouble");
  }
}

byId("every").addEventListener("change", refresh);
byId("login").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", byId("token").value.trim().replace(/[^!-~]/g, "?"));
  refresh();
});
refresh();
