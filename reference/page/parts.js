// The parts that all views share.

const defects = await (await fetch("/page/defects.json")).json();
const POLL_MILLISECONDS = 300;
const RETRY_MILLISECONDS = 1000;
const STATUS_TEXT = { processing: "Working", completed: "Ready", error: "Failed" };

export const main = document.querySelector("main");
export const defect = (name) => defects.includes(name);

/** GETs, or POSTs a body. Returns the answer's data, or throws the stack's reason. */
export async function api(path, body, retries = defect("ui-retries-writes") ? 1 : 0) {
  const request = { method: body ? "POST" : "GET", body };
  if (body && !(body instanceof FormData)) {
    request.headers = { "Content-Type": "application/json" };
    request.body = JSON.stringify(body);
  }
  const answer = await (await fetch(`/api/${path}`, request)).json();
  if (!answer.success && body && retries) {
    await new Promise((resume) => setTimeout(resume, RETRY_MILLISECONDS));
    return api(path, body, retries - 1);
  }
  if (!answer.success) throw new Error(answer.error);
  return answer.data;
}

/** Polls until the work has ended. Returns the last answer, or throws the reason it failed. */
export async function follow(read) {
  for (;;) {
    const work = await read();
    const status = work.runner_status ?? work.status;
    if (status === "failed") throw new Error(work.error);
    if (["completed", "ready", "graph_completed", "stopped"].includes(status)) return work;
    await new Promise((resume) => setTimeout(resume, POLL_MILLISECONDS));
  }
}

function showStatus(status, reason = "") {
  const indicator = document.querySelector(".status-indicator");
  indicator.className = `status-indicator ${status}`;
  indicator.textContent = STATUS_TEXT[status];
  document.querySelector("[role=alert]").textContent = reason;
}

/** Shows the waiting state for as long as the work lasts, and then how it ended. */
export async function attempt(work) {
  showStatus("processing");
  try {
    await work();
    showStatus("completed");
  } catch (error) {
    if (!defect("ui-endless-spinner")) showStatus("error", error.message);
  }
}

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const button = (label, onclick, className = "") =>
  element("button", { onclick, className }, label);

/** Text that a model wrote. */
export const prose = (text) =>
  element("div", { className: "prose", [defect("ui-raw-html") ? "innerHTML" : "textContent"]: text });

/** Resolves to whether the user agreed. */
export function agree(question) {
  return new Promise((resolve) => {
    const answer = (agreed) => () => {
      dialog.remove();
      resolve(agreed);
    };
    const choices = [button("No", answer(false)), button("Yes", answer(true))];
    const dialog = element("dialog", { oncancel: answer(false) }, element("p", {}, question), ...choices);
    main.append(dialog);
    dialog.showModal();
  });
}

/** A text box whose button is enabled once there is something to send. */
export function questionForm(send) {
  const submit = element("button", { disabled: true }, "Send");
  const box = element("textarea", { oninput: () => (submit.disabled = !box.value.trim()) });
  submit.onclick = () => attempt(() => send(box.value));
  return element("div", {}, box, submit);
}
