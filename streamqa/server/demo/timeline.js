// Draws the level, pitch, words, units, turns and the agent's speech on a canvas.

import { drawEndpointLane } from "./endpoint_lane.js";
import { getCategory } from "./turns.js";

const HISTORY_SECONDS = 600;
const FRAME_SECONDS = 0.01;
const MIN_LEVEL_DB = -60;
const MIN_F0_HZ = 65;
const MAX_F0_HZ = 450;
const MARGIN_PIXELS = 14;
const ENDPOINT_LANE_PIXELS = 104;

export class Timeline {
  threshold = null; // of `p_end`, from now on
  #canvas;
  #context;
  #itemsByType;

  constructor(canvas) {
    this.#canvas = canvas;
    this.#context = canvas.getContext("2d");
    this.clear();
  }

  get visibleSeconds() {
    return (this.#canvas.clientWidth - 2 * MARGIN_PIXELS) / this.#pixelsPerSecond;
  }

  // The earliest time in the history, in seconds.
  get start() {
    return this.#itemsByType.prosody[0]?.start ?? 0;
  }

  get #pixelsPerSecond() {
    return this.#canvas.clientWidth < 600 ? 110 : 130;
  }

  clear() {
    const types = ["prosody", "word", "unit", "turn", "p_end", "interruption", "agent"];
    this.#itemsByType = Object.fromEntries(types.map((type) => [type, []]));
  }

  add(message) {
    const items = this.#itemsByType[message.type];
    if (!items || message.units?.length === 0) return;
    const start = message.start ?? message.at;
    const end = message.end ?? start + (message.f0?.length ?? 0) * FRAME_SECONDS;
    items.push({ ...message, start, end });
    while (items[0].end < start - HISTORY_SECONDS) items.shift();
    if (message.type === "turn" && message.p_end !== null && message.reason !== "flush") {
      this.add({ type: "p_end", at: message.at, p_end: message.p_end, threshold: this.threshold });
    }
  }

  setAgentSpeaking(isSpeaking, time) {
    if (isSpeaking) this.add({ type: "agent", start: time, end: Infinity });
    else this.#itemsByType.agent.at(-1).end = time;
  }

  // Draw the time range that ends at `time`, in seconds.
  draw(time) {
    const { clientWidth: width, clientHeight: height } = this.#canvas;
    this.#canvas.width = width * devicePixelRatio;
    this.#canvas.height = height * devicePixelRatio;
    this.#context.scale(devicePixelRatio, devicePixelRatio);
    this.#context.textBaseline = "middle";
    const style = getComputedStyle(this.#canvas);
    const pixelsPerSecond = this.#pixelsPerSecond;
    const startTime = Math.max(0, time - this.visibleSeconds);
    const endTime = startTime + width / pixelsPerSecond;
    const view = {
      context: this.#context,
      width,
      time,
      startTime,
      getItems: (type) => this.#itemsByType[type],
      drawRing: (x, y) => {
        this.#context.beginPath();
        this.#context.arc(x, y, 3.5, 0, 2 * Math.PI);
        view.setColor("card");
        this.#context.fill();
        view.setColor("text");
        this.#context.lineWidth = 2;
        this.#context.stroke();
      },
      toX: (seconds) => MARGIN_PIXELS + (seconds - startTime) * pixelsPerSecond,
      getVisible: (type) =>
        this.#itemsByType[type].filter(
          (item) => (item.receivedAt ?? item.end) > startTime - 2 && item.start < endTime,
        ),
      setColor: (name) => {
        this.#context.fillStyle = this.#context.strokeStyle = style.getPropertyValue(`--${name}`);
      },
      setFont: (size) => (this.#context.font = `${size} ${style.fontFamily}`),
    };
    const baseline = height - ENDPOINT_LANE_PIXELS - 104;
    this.#drawTimeAxis(view, startTime, endTime, height);
    this.#drawProsody(view, baseline);
    this.#drawAgent(view, baseline);
    this.#drawUnits(view, baseline);
    this.#drawWords(view, baseline + 4, pixelsPerSecond);
    this.#drawTurns(view, baseline + 72);
    drawEndpointLane(view, height - ENDPOINT_LANE_PIXELS + 6, height - 26, this.threshold);
  }

  #drawTimeAxis({ toX, setColor, setFont }, startTime, endTime, height) {
    setFont("11px");
    for (let second = Math.ceil(startTime); second < endTime; second++) {
      setColor("background");
      this.#context.fillRect(toX(second), 0, 1, height);
      setColor("muted");
      this.#context.fillText(`${second} s`, toX(second) + 4, MARGIN_PIXELS);
    }
  }

  #drawProsody({ toX, getVisible, setColor }, baseline) {
    const frames = getVisible("prosody").flatMap(({ start, f0, level }) =>
      f0.map((hertz, index) => ({
        x: toX(start + index * FRAME_SECONDS),
        hertz,
        decibels: level[index],
      })),
    );
    if (!frames.length) return;
    const toY = (fraction) =>
      baseline - (baseline - MARGIN_PIXELS) * Math.max(0, Math.min(1, fraction));
    const context = this.#context;
    setColor("level");
    context.beginPath();
    context.moveTo(frames[0].x, baseline + 1);
    for (const { x, decibels } of frames) context.lineTo(x, toY(1 - decibels / MIN_LEVEL_DB));
    context.lineTo(frames.at(-1).x, baseline + 1);
    context.fill();

    setColor("pitch");
    context.beginPath();
    let previousHertz = 0;
    for (const { x, hertz } of frames) {
      const y = toY(Math.log(hertz / MIN_F0_HZ) / Math.log(MAX_F0_HZ / MIN_F0_HZ));
      const isSmooth = Math.abs(hertz - previousHertz) < 0.2 * previousHertz;
      if (hertz) context[isSmooth ? "lineTo" : "moveTo"](x, y);
      previousHertz = hertz;
    }
    Object.assign(context, { lineWidth: 2.2, lineCap: "round", lineJoin: "round" });
    context.stroke();
  }

  #drawAgent({ toX, time, getVisible, setColor, setFont }, baseline) {
    const context = this.#context;
    const top = 2 * MARGIN_PIXELS;
    setFont("600 11px");
    setColor("agent");
    for (const { start, end } of getVisible("agent")) {
      const [left, right] = [Math.max(toX(start), 0), toX(Math.min(end, time))];
      context.globalAlpha = 0.16;
      context.fillRect(left, top, right - left, 18);
      context.globalAlpha = 1;
      if (right - left > 100) context.fillText("agent speaking", left + 6, top + 10);
    }
    setColor("error");
    for (const { at } of getVisible("interruption")) {
      context.fillRect(toX(at) - 1, top, 2, baseline - top);
      context.fillText("interruption", toX(at) + 16, top + 10);
    }
  }

  #drawWords({ toX, getVisible, setColor, setFont }, top, pixelsPerSecond) {
    setFont("13px");
    // Labels that would overlap shift rightward. All are laid out, so none moves on scrolling.
    let nextLabelTime = 0;
    for (const word of this.#itemsByType.word) {
      word.width ??= this.#context.measureText(`${word.text} `).width;
      word.labelTime = Math.max(word.start, nextLabelTime);
      nextLabelTime = word.labelTime + word.width / pixelsPerSecond;
    }
    for (const { text, start, end, labelTime } of getVisible("word")) {
      setColor("statement");
      this.#context.fillRect(toX(start), top, Math.max(toX(end) - toX(start) - 2, 1), 2);
      setColor("text");
      this.#context.fillText(text, toX(labelTime), top + 16);
    }
  }

  #drawUnits({ toX, getVisible, setColor, setFont }, baseline) {
    const top = baseline + 36;
    const context = this.#context;
    setFont("600 12px");
    for (const unit of getVisible("unit")) {
      const { start, end, p_question } = unit;
      setColor(getCategory(unit));
      context.fillRect(toX(end) - 1, MARGIN_PIXELS, 1, baseline - MARGIN_PIXELS);
      context.globalAlpha = 0.16;
      context.fillRect(toX(start), top, toX(end) - toX(start), 24);
      context.globalAlpha = 1;
      const percentage = `${Math.round(100 * p_question)}%`;
      const label = `${percentage} ${toX(end) - toX(start) > 100 ? "question" : "?"}`;
      const maxLabelX = toX(end) - context.measureText(label).width - 4;
      const labelX = Math.min(Math.max(toX(start), 0) + 6, Math.max(maxLabelX, toX(start)));
      context.fillText(label, labelX, top + 13);
    }
  }

  #drawTurns({ toX, getVisible, setColor, setFont, drawRing }, y) {
    const context = this.#context;
    setFont("12px");
    for (const turn of getVisible("turn")) {
      const { start, end, receivedAt } = turn;
      setColor(getCategory(turn));
      context.fillRect(toX(start), y - 1.5, toX(end) - toX(start), 3);
      for (let x = toX(end) + 3; x < toX(receivedAt) - 5; x += 5) context.fillRect(x, y - 1, 2, 2);
      drawRing(toX(receivedAt), y);
      setColor("muted");
      context.fillText(`+${(receivedAt - end).toFixed(2)} s`, toX(end) + 2, y + 16);
    }
  }
}
