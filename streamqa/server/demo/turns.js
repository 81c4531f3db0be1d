// The list of closed turns, grouped by source. Transcripts are set only as text, never as HTML.

const KIND_LABELS = { yes_no: "yes/no", wh: "wh-" };
const SCROLL_TOLERANCE_PIXELS = 24;

export class TurnList {
  #element;
  #records = [];
  #sourceName = "";
  #hasHeading = false;

  constructor(element) {
    this.#element = element;
  }

  // Later turns are listed under `name`.
  startSource(name) {
    this.#sourceName = name;
    this.#hasHeading = false;
  }

  // `turn` is the server's event, with the page's `receivedAt` and `hasInterrupted`.
  add({ receivedAt, hasInterrupted, ...turn }) {
    const list = this.#element;
    const isAtEnd = list.scrollHeight - list.scrollTop - list.clientHeight < SCROLL_TOLERANCE_PIXELS;
    if (!this.#hasHeading) list.append(createElement("li", "source", this.#sourceName));
    this.#hasHeading = true;
    list.append(createTurnItem(turn, receivedAt - turn.end, hasInterrupted));
    if (isAtEnd) list.scrollTop = list.scrollHeight;
    this.#records.push({ ...turn, source: this.#sourceName });
  }

  clear() {
    this.#element.replaceChildren();
    this.#records = [];
    this.#hasHeading = false;
  }

  download() {
    const lines = this.#records.map((record) => `${JSON.stringify(record)}\n`);
    const href = URL.createObjectURL(new Blob(lines, { type: "application/jsonl" }));
    Object.assign(document.createElement("a"), { href, download: "turns.jsonl" }).click();
    URL.revokeObjectURL(href);
  }
}

// Returns m:ss, with `decimalCount` decimals.
export function formatTime(seconds, decimalCount = 0) {
  const truncated = Math.floor(seconds * 10 ** decimalCount) / 10 ** decimalCount;
  const remainder = truncated % 60;
  const padding = remainder < 10 ? "0" : "";
  return `${Math.floor(truncated / 60)}:${padding}${remainder.toFixed(decimalCount)}`;
}

// Returns the CSS class and the color name of a turn or a unit.
export function getCategory({ is_backchannel, is_question }) {
  if (is_backchannel) return "backchannel";
  return is_question ? "question" : "statement";
}

function createTurnItem(turn, latencySeconds, hasInterrupted) {
  const item = document.querySelector("#turn").content.firstElementChild.cloneNode(true);
  item.classList.add(getCategory(turn));
  item.querySelector(".time").textContent = formatTime(turn.start, 1);
  item.querySelector(".classification").textContent = capitalizeText(getCategory(turn));
  const units = item.querySelector(".units");
  units.append(...turn.units.flatMap(createUnitNodes));
  if (hasInterrupted) units.append(createElement("small", "interruption", "interrupted the agent"));
  item.querySelector(".latency").textContent =
    turn.reason === "flush"
      ? "at the end of the audio"
      : `${latencySeconds.toFixed(2)} s after the last word`;
  return item;
}

function createUnitNodes(unit) {
  const text = capitalizeText(unit.text).replace(/[.,;:!?\s]*$/, unit.is_question ? "?" : ".");
  const kind = unit.kind ? ` · ${KIND_LABELS[unit.kind] ?? unit.kind}` : "";
  const score = `${Math.round(100 * unit.p_question)}% question${kind}`;
  return [createElement("span", getCategory(unit), text), " ", createElement("small", "", score), " "];
}

function capitalizeText(text) {
  return text.replace(/^./u, (first) => first.toUpperCase());
}

function createElement(tagName, className, textContent) {
  return Object.assign(document.createElement(tagName), { className, textContent });
}
