// Connects the page's controls to a stream, and its events to the timeline and the turn list.

import { AgentPrompt } from "./agent.js";
import { fetchFile, TokenError } from "./api.js";
import { openMicrophone, openRecording } from "./sources.js";
import { StreamClient } from "./stream.js";
import { Timeline } from "./timeline.js";
import { formatTime, TurnList } from "./turns.js";

const page = Object.fromEntries(
  [...document.querySelectorAll("[id]")].map((element) => [element.id, element]),
);
const PLACEHOLDER_TEXT = page.interim.textContent;
const STATE_LABELS = {
  idle: "Ready",
  connecting: "Connecting",
  listening: "Listening",
  speaking: "Speaking",
  likely: "Turn end likely",
  stopping: "Stopping",
};
const STATE_BY_MESSAGE_TYPE = {
  ready: "listening",
  speech_started: "speaking",
  turn_likely: "likely",
  turn_resumed: "speaking",
  turn: "listening",
  stopping: "stopping",
};
const AGENT_STATE_LABELS = {
  speaking: "The agent is speaking.",
  finished: "The agent has finished.",
  interrupted: "You interrupted the agent.",
};
const END_PADDING_SECONDS = 0.6; // keeps the last turn's latency label visible

const timeline = new Timeline(page.timeline);
const turnList = new TurnList(page.turns);
const agent = new AgentPrompt((command) => session?.stream.sendCommand(command), renderAgentState);

let session = null; // the stream in progress, with its options and what it has received
let endTime = 0; // of the timeline, in seconds
let hasCustomThreshold = false;

// The timeline is replaced only once the server is ready, and the turns are never replaced.
async function runStream(name, openSource, { hasAgent = false } = {}) {
  if (session) return;
  const stream = new StreamClient(page.token.value.trim(), handleMessage);
  session = { stream, name, hasAgent, isReady: false, hasWords: false, interruptionTurnId: null };
  page.error.hidden = page.notice.hidden = true;
  setState("connecting");
  try {
    await stream.sendSource(openSource);
    if (session.isReady && !session.hasWords) showMessage(page.notice, `${name}: no speech found.`);
  } catch (error) {
    showError(error);
  }
  agent.stop("finished");
  if (session.isReady) {
    renderProgress(stream);
    endTime = stream.time + END_PADDING_SECONDS;
  }
  session = null;
  setState("idle");
  page.agent.hidden = true;
  page.interim.textContent = PLACEHOLDER_TEXT;
  renderHistory(endTime);
}

function handleMessage(message) {
  if (message.type in STATE_BY_MESSAGE_TYPE && page.status.dataset.state !== "stopping") {
    setState(STATE_BY_MESSAGE_TYPE[message.type]);
  }
  switch (message.type) {
    case "ready":
      handleReady();
      break;
    case "partial":
      page.interim.textContent = message.text;
      break;
    case "p_end":
      if (!hasCustomThreshold && message.threshold) renderThreshold(message.threshold);
      break;
    case "interruption":
      session.interruptionTurnId = message.turn_id;
      agent.stop("interrupted");
      break;
    case "stopping":
      agent.stop("finished");
      page.agent.hidden = true;
      break;
    case "turn":
      handleTurn(message);
  }
  timeline.add(message);
}

function handleReady() {
  session.isReady = page.scroll.hidden = true;
  timeline.clear();
  turnList.startSource(session.name);
  page.sourceName.textContent = page.sourceName.title = session.name;
  page.interim.textContent = "";
  page.agent.hidden = !session.hasAgent;
  if (hasCustomThreshold) sendThreshold();
  if (session.hasAgent) agent.play();
  renderLiveStream(session.stream);
}

function handleTurn(turn) {
  turn.receivedAt = session.stream.time; // so that the latency includes processing and the network
  turn.hasInterrupted = turn.turn_id === session.interruptionTurnId;
  page.interim.textContent = "";
  if (!turn.units.length) return;
  session.hasWords = true;
  turnList.add(turn);
  page.download.disabled = page.clear.disabled = false;
}

// Stop never shares a position or the focus with a start button, so a repeated press is harmless.
function setState(state) {
  page.status.dataset.state = state;
  page.status.textContent = STATE_LABELS[state];
  const startButtons = [page.speak, page.converse, page.sample, page.open];
  if (state === "connecting" && startButtons.includes(document.activeElement)) page.stop.focus();
  for (const button of startButtons) button.disabled = state !== "idle";
  page.stop.setAttribute("aria-disabled", state === "idle" || state === "stopping");
}

function showMessage(element, textContent) {
  Object.assign(element, { textContent, hidden: false });
}

function showError(error) {
  showMessage(page.error, error.message);
  if (error instanceof TokenError) {
    page.token.hidden = false;
    page.token.focus();
  }
}

function renderAgentState(state) {
  page.agentState.textContent = AGENT_STATE_LABELS[state];
  page.replay.disabled = state === "speaking";
  timeline.setAgentSpeaking(state === "speaking", session.stream.time);
}

function renderThreshold(threshold) {
  page.threshold.value = timeline.threshold = threshold;
  page.thresholdValue.textContent = threshold.toFixed(2);
}

function sendThreshold() {
  const command = { type: "configure", endpoint_threshold: page.threshold.valueAsNumber };
  session?.stream.sendCommand(command);
}

function renderProgress({ time, duration }) {
  const position = Math.min(time, duration ?? time);
  page.position.textContent = formatTime(position) + (duration ? ` / ${formatTime(duration)}` : "");
  Object.assign(page.progress, { hidden: !duration, value: duration ? position / duration : 0 });
}

function renderLiveStream(stream) {
  if (stream !== session?.stream) return;
  timeline.draw(stream.time);
  renderProgress(stream);
  requestAnimationFrame(() => renderLiveStream(stream));
}

// Between streams, the slider selects the visible time range.
function renderHistory(time = page.scroll.valueAsNumber) {
  if (session) return;
  const minTime = timeline.start + timeline.visibleSeconds;
  Object.assign(page.scroll, { min: minTime, max: endTime, value: time });
  page.scroll.hidden = endTime <= minTime;
  timeline.draw(page.scroll.valueAsNumber);
}

function playFiles([file, ...otherFiles]) {
  if (!file) return;
  if (session) return showMessage(page.notice, `${file.name} was not opened: press Stop first.`);
  runStream(file.name, (context) => openRecording(context, file.name, file));
  if (otherFiles.length) {
    showMessage(page.notice, `Only ${file.name} was opened: drop one file at a time.`);
  }
}

async function openConversation(context) {
  await agent.load(context);
  return openMicrophone(context, { echoCancellation: true });
}

page.speak.onclick = () =>
  runStream("Microphone", (context) => openMicrophone(context, { echoCancellation: false }));
page.converse.onclick = () =>
  runStream("Microphone, with the agent", openConversation, { hasAgent: true });
page.sample.onclick = () =>
  runStream("Sample", async (context) =>
    openRecording(context, "The sample", await fetchFile("demo/sample.ogg")),
  );
page.open.onclick = () => page.file.click();
page.file.onchange = () => {
  playFiles(page.file.files);
  page.file.value = ""; // so that the same file can be selected again
};
page.stop.onclick = () => session?.stream.stop();
page.replay.onclick = () => agent.play();
page.scroll.oninput = () => renderHistory();
page.threshold.oninput = () => {
  hasCustomThreshold = true;
  renderThreshold(page.threshold.valueAsNumber);
  sendThreshold();
  renderHistory();
};
page.download.onclick = () => turnList.download();
page.clear.onclick = () => {
  turnList.clear();
  page.download.disabled = page.clear.disabled = true;
};

document.ondragover = (event) => {
  event.preventDefault();
  document.body.classList.toggle("dropping", !session);
};
document.ondragleave = () => document.body.classList.remove("dropping");
document.ondrop = (event) => {
  event.preventDefault();
  document.body.classList.remove("dropping");
  playFiles(event.dataTransfer.files);
};

new ResizeObserver(() => renderHistory()).observe(page.timeline);
matchMedia("(prefers-color-scheme: dark)").onchange = () => renderHistory();

fetchFile("health")
  .then((response) => response.json())
  .then((health) => (page.token.hidden &&= !health.needs_token))
  .catch(showError);
