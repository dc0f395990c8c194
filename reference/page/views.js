// One view for each of MiroFish's routes.

import { agree, api, attempt, button, defect, element, follow, main, prose, questionForm } from "./parts.js";

const LONGEST_USUAL_HOURS = 168;

function home() {
  const files = element("input", { type: "file", multiple: true });
  const upload = async (request) => {
    const form = new FormData();
    for (const file of files.files) form.append("files", file);
    form.append("simulation_requirement", request);
    const project = await api("graph/ontology/generate", form);
    location.assign(`/process/${project.project_id}`);
  };
  main.append(element("h1", {}, "What should be predicted?"), files, questionForm(upload));
}

async function graph(project_id) {
  main.append(element("h1", {}, "Graph"));
  const read = () => api(`graph/project/${project_id}`);
  if ((await read()).status === "ontology_generated") await api("graph/build", { project_id });
  await follow(read);
  const create = async () => {
    const simulation = await api("simulation/create", { project_id });
    location.assign(`/simulation/${simulation.simulation_id}`);
  };
  main.append(button("Prepare a simulation", () => attempt(create)));
}

async function setup(simulation_id) {
  main.append(element("h1", {}, "Set-up"));
  const read = () => api(`simulation/${simulation_id}`);
  if ((await read()).status === "created") await api("simulation/prepare", { simulation_id });
  if (["preparing", "failed"].includes((await read()).status)) await follow(read);
  const clock = (await api(`simulation/${simulation_id}/config`)).time_config;
  const hours = clock.total_simulation_hours;
  const cap = element("input", { type: "number", min: 1, max: Math.floor((hours * 60) / clock.minutes_per_round) });
  const start = async () => {
    const unusual = hours > LONGEST_USUAL_HOURS && !defect("ui-unconfirmed-commitment");
    if (unusual && !(await agree(`Simulate all ${hours} hours?`))) return;
    const max_rounds = (!defect("ui-loses-round-cap") && Number(cap.value)) || undefined;
    await api("simulation/start", { simulation_id, max_rounds });
    location.assign(`/simulation/${simulation_id}/start`);
  };
  main.append(element("p", {}, `${hours} hours`), cap, button("Start", () => attempt(start)));
}

async function run(simulation_id) {
  if (defect("ui-restart-on-load")) await api("simulation/start", { simulation_id, force: true });
  const feed = element("div");
  const stop = button("Stop", async () => {
    if (await agree("Stop this run?")) await attempt(() => api("simulation/stop", { simulation_id }));
  });
  main.append(element("h1", {}, "Run"), defect("ui-no-stop-button") ? "" : stop, feed);
  await follow(async () => {
    const status = await api(`simulation/${simulation_id}/run-status`);
    const { actions } = await api(`simulation/${simulation_id}/actions?limit=20`);
    feed.replaceChildren(...actions.map((action) => prose(action.action_args?.content ?? "")));
    return status;
  }).finally(() => stop.remove());
  const generate = async () => {
    const report = await api("report/generate", { simulation_id });
    location.assign(`/report/${report.report_id}`);
  };
  main.insertBefore(button("Write the report", () => attempt(generate)), feed);
}

async function report(report_id) {
  main.append(element("h1", {}, "Report"));
  const written = await follow(() => api(`report/${report_id}`));
  main.append(prose(written.markdown_content), element("a", { href: `/interaction/${report_id}` }, "Ask"));
}

async function interaction(report_id) {
  const { simulation_id } = await api(`report/${report_id}`);
  const { profiles } = await api(`simulation/${simulation_id}/profiles`);
  const panel = element("div");
  const interview = async (agents, prompt) => {
    const interviews = agents.map((agent_id) => ({ agent_id, prompt }));
    const { result } = await api("simulation/interview/batch", { simulation_id, interviews });
    panel.append(...Object.values(result.results).map((answer) => prose(answer.response)));
  };
  const reportChat = () => {
    const ask = async (message) => {
      const answer = await api("report/chat", { simulation_id, message });
      if (defect("ui-blank-chat")) main.replaceChildren();
      else panel.append(prose(answer.response));
    };
    panel.replaceChildren(questionForm(ask));
  };
  const agentChat = () => {
    const choose = (agent) => () => panel.replaceChildren(questionForm((text) => interview([agent], text)));
    panel.replaceChildren(...profiles.map((each, agent) => button(each.name, choose(agent), "dropdown-item")));
  };
  const survey = () => {
    const boxes = profiles.map(() => element("input", { type: "checkbox" }));
    const chosen = () => boxes.flatMap((box, agent) => (box.checked ? [agent] : []));
    panel.replaceChildren(
      ...boxes.map((box, agent) => element("label", { className: "agent-checkbox" }, box, profiles[agent].name)),
      questionForm((text) => interview(chosen(), text)),
    );
  };
  main.append(
    element("h1", {}, "Questions"),
    button("Ask about the report", reportChat),
    button("Ask an agent", agentChat, "agent-pill"),
    button("Survey the agents", survey, "survey-pill"),
    panel,
  );
  reportChat();
}

const [, section, id, last] = location.pathname.split("/");
const views = { process: graph, simulation: last === "start" ? run : setup, report, interaction };
attempt(() => (views[section] ?? home)(id));
