// The conversation, its settings, and what the buttons do.

const [key, model, toggle, clear, settings, log, form, message, send] =
  "key model toggle clear settings log form message send"
    .split(" ").map(id => document.getElementById(id));

// Each tab has a conversation of its own, in sessionStorage. The settings are in localStorage.
function recall(storage) {
  try {
    return JSON.parse(window[storage].getItem("hidet-vm")) ?? {};
  } catch {
    return {};
  }
}

let { turns = [], draft = "", apiKey = "", modelName } = recall("sessionStorage");
let running = null;  // The AbortController of the answer that is coming.

function remember() {
  // A question that has no answer yet comes back as a draft.
  const unanswered = turns.find(turn => !isAnswered(turn));
  try {
    localStorage.setItem("hidet-vm", JSON.stringify(Object.fromEntries(new FormData(settings))));
    sessionStorage.setItem("hidet-vm", JSON.stringify({
      turns: turns.filter(isAnswered),
      draft: message.value || unanswered?.question,
      apiKey: key.value,
      modelName: model.value || modelName,
    }));
  } catch {
    showError(new Error("The browser would not store this chat, so a reload will lose it."));
  }
}

function isAnswered(turn) {
  return Boolean(turn.content || turn.reasoning);
}

function showError(error) {
  if (error instanceof KeyError) key.hidden = false;
  clearErrors();
  log.append(element("div", { className: "error", role: "alert" }, error.message));
  log.scrollTop = log.scrollHeight;
}

function clearErrors() {
  log.querySelectorAll(".error").forEach(error => error.remove());
}

// Adds a turn to the log. `draw` brings it up to date.
function showTurn(turn) {
  const question = element("div", { className: "user", dir: "auto" }, turn.question);
  const summary = element("summary");
  const reasoning = element("div", { className: "reasoning", dir: "auto" });
  const fold = element("details", {}, summary, reasoning);
  const content = element("div", { className: "assistant", dir: "auto" });
  const speed = element("div", { className: "speed" });
  const answer = element("div", {}, fold, content, speed);
  const draw = (isComing = false) => {
    const follows = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
    fold.hidden = !turn.reasoning;
    summary.textContent = isComing && !turn.content ? "Reasoning…" : "Reasoning";
    if (reasoning.textContent !== turn.reasoning) reasoning.textContent = turn.reasoning;
    showMarkdown(content, turn.content);
    speed.textContent = turn.speed ?? "Reading the prompt…";
    if (follows) log.scrollTop = log.scrollHeight;
  };
  log.append(question, answer);
  draw();
  log.scrollTop = log.scrollHeight;
  return { draw, remove: () => [question, answer].forEach(part => part.remove()) };
}

async function listModels() {
  const names = await decoderNames(key.value);
  const chosen = model.value || modelName;
  model.replaceChildren(...names.map(name => new Option(name, name, false, name === chosen)));
  model.hidden = false;
}

// What is left empty is the model's own.
function requestFor(conversation) {
  const { system, ...sampling } = Object.fromEntries(new FormData(settings));
  const messages = conversation.flatMap(({ question, content, reasoning }) => [
    { role: "user", content: question },
    { role: "assistant", content, reasoning: reasoning || undefined },
  ]).slice(0, -1);
  if (system.trim()) messages.unshift({ role: "system", content: system });
  const given = Object.entries(sampling).filter(([, value]) => value !== "");
  return { model: model.value, messages, ...Object.fromEntries(given.map(([name, value]) => [name, +value])) };
}

// Streams into the conversation's last turn, so that what has come is kept if it is stopped.
async function answer(conversation, draw, signal) {
  if (!model.value) await listModels();
  const turn = conversation.at(-1);
  const fields = requestFor(conversation);
  const start = performance.now();
  let first, frame, tokens = 0;
  try {
    for await (const choice of complete(fields, key.value, signal)) {
      const now = performance.now();
      tokens += choice.token_ids?.length ?? 0;
      if (!tokens) continue;
      first ??= now;
      turn.content += choice.delta.content ?? "";
      turn.reasoning += choice.delta.reasoning ?? "";
      turn.speed = [
        now > first && `${((tokens - 1) * 1000 / (now - first)).toFixed(1)} tokens/s`,
        tokens === 1 ? "1 token" : `${tokens} tokens`,
        `first after ${Math.round(first - start)} ms`,
        choice.finish_reason === "length" &&
          (tokens === fields.max_tokens ? "stopped at max tokens" : "the context is full"),
      ].filter(Boolean).join(" · ");
      // Tokens may come much faster than frames.
      frame ??= requestAnimationFrame(() => {
        frame = undefined;
        draw(true);
      });
    }
  } finally {
    cancelAnimationFrame(frame);
    draw();
  }
  if (!isAnswered(turn)) throw new Error("The model's answer was empty.");
}

function showSettings(shows) {
  settings.hidden = !shows;
  toggle.ariaExpanded = shows;
}

form.onsubmit = async event => {
  event.preventDefault();
  if (running) return running.abort();
  if (!message.value.trim()) return;
  if (!settings.checkValidity()) {
    showSettings(true);
    return settings.reportValidity();
  }
  const conversation = turns;
  const turn = { question: message.value.trimEnd(), content: "", reasoning: "" };
  conversation.push(turn);
  clearErrors();
  const shown = showTurn(turn);
  message.value = "";
  running = new AbortController();
  send.textContent = "Stop";
  try {
    await answer(conversation, shown.draw, running.signal);
  } catch (error) {
    if (error.name !== "AbortError") showError(error);
  }
  if (!isAnswered(turn) && conversation === turns) {  // It can be sent again.
    conversation.pop();
    shown.remove();
    message.value = [turn.question, message.value].filter(Boolean).join("\n");
  }
  running = null;
  send.textContent = "Send";
  remember();
};

message.onkeydown = event => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  if (!running) form.requestSubmit();
};

document.onkeydown = event => {
  if (event.key === "Escape") running?.abort();
};

clear.onclick = () => {
  running?.abort();
  turns = [];
  log.replaceChildren();
  message.focus();
  remember();
};

key.onchange = () => {
  clearErrors();
  listModels().catch(showError);
};

send.onclick = () => message.focus();
toggle.onclick = () => showSettings(settings.hidden);
settings.onsubmit = event => event.preventDefault();
settings.onchange = window.onpagehide = remember;

const stored = recall("localStorage");
for (const field of settings.elements) field.value = stored[field.name] ?? "";
message.value = draft;
key.value = apiKey;
turns.forEach(showTurn);
key.onchange();
