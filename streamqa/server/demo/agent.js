// Plays a recorded prompt as a voice agent would, and tells the server its text and when it plays.

import { fetchFile } from "./api.js";
import { decodeFile } from "./sources.js";

export class AgentPrompt {
  #context;
  #buffer;
  #text;
  #node = null;

  // `sendCommand` sends a message to the server. `onChange` gets "speaking" or the stop's reason.
  constructor(sendCommand, onChange) {
    this.sendCommand = sendCommand;
    this.onChange = onChange;
  }

  async load(context) {
    this.#context = context;
    this.#text = await (await fetchFile("demo/agent_prompt.txt")).text();
    this.#buffer = await decodeFile(context, "The prompt", await fetchFile("demo/agent_prompt.ogg"));
  }

  play() {
    if (this.#node) return;
    this.#node = new AudioBufferSourceNode(this.#context, { buffer: this.#buffer });
    this.#node.onended = () => this.stop("finished");
    this.#node.connect(this.#context.destination);
    this.#node.start();
    this.sendCommand({ type: "agent_text", text: this.#text });
    this.sendCommand({ type: "agent_speaking", is_speaking: true });
    this.onChange("speaking");
  }

  stop(reason) {
    if (!this.#node) return;
    this.#node.onended = null;
    this.#node.stop();
    this.#node = null;
    this.sendCommand({ type: "agent_speaking", is_speaking: false });
    this.onChange(reason);
  }
}
