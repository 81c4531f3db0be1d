// The WebSocket client: sends one source's audio, and passes each reply to a callback.

import { checkAdmission } from "./api.js";

const MAX_BACKLOG_SECONDS = 10;
const REPLY_TIMEOUT_SECONDS = 10; // the server replies to every chunk, with its prosody
const STOP_TIMEOUT_SECONDS = 4;
const AUDIO_START_TIMEOUT_SECONDS = 10;

export class StreamClient {
  #token;
  #onMessage;
  #context = new AudioContext();
  #source = null;
  #socket = null;
  #state = "connecting"; // then "streaming", "stopping" and "closed"
  #completion = Promise.withResolvers();
  #error = null; // reported when the stream closes
  #replyTimer = null;
  #sentSeconds = 0;
  #lastSendTimeMs = null;

  // `onMessage` gets the server's messages, and `{type: "stopping"}` when the audio ends.
  constructor(token, onMessage) {
    this.#token = token;
    this.#onMessage = onMessage;
  }

  // The audio clock, in seconds. It is extrapolated by wall time since the last chunk.
  get time() {
    if (this.#lastSendTimeMs === null) return this.#sentSeconds;
    return this.#sentSeconds + (performance.now() - this.#lastSendTimeMs) / 1000;
  }

  // Of a file, in seconds.
  get duration() {
    return this.#source?.duration;
  }

  // Resolves when the stream has closed, and rejects on any error.
  sendSource(openSource) {
    this.#connect(openSource).catch((error) => this.#close(error));
    return this.#completion.promise;
  }

  sendCommand(command) {
    if (this.#state === "streaming") this.#socket.send(JSON.stringify(command));
  }

  // End the audio. The server still sends the open turn, and then `error` is reported, if any.
  stop(error = null) {
    if (this.#state === "connecting") this.#close(error);
    if (this.#state !== "streaming") return;
    this.sendCommand({ type: "end" });
    this.#state = "stopping";
    this.#error ??= error;
    this.#lastSendTimeMs = null;
    this.#source.stop();
    this.#resetReplyTimer();
    this.#onMessage({ type: "stopping" });
  }

  // `stop` may be called during any of these steps.
  async #connect(openSource) {
    if (!isSecureContext) throw new Error("The demo works only on localhost or over HTTPS.");
    await checkAdmission(this.#token);
    if (this.#state === "closed") return;
    await this.#context.audioWorklet.addModule("demo/capture.js");
    if (this.#state === "closed") return;
    this.#source = await openSource(this.#context);
    if (this.#state === "closed") return this.#source.stop();
    await resumeAudio(this.#context);
    if (this.#state === "closed") return;

    const query = `prosody=true&p_end=true&sample_rate=${this.#context.sampleRate}`;
    const url = new URL(`v1/stream?${query}`, location.href);
    url.protocol = url.protocol.replace("http", "ws");
    this.#socket = new WebSocket(url, this.#token ? ["streamqa", `bearer.${this.#token}`] : []);
    this.#socket.onmessage = ({ data }) => this.#handleMessage(JSON.parse(data));
    this.#socket.onclose = ({ code }) => this.#handleClose(code).catch((error) => this.#close(error));
    this.#startReplyTimer();
  }

  #handleMessage(message) {
    this.#resetReplyTimer();
    if (message.type === "ready") this.#startCapture();
    if (message.type === "error") {
      this.#error = new Error(`The server ended the stream: ${message.detail}`);
    }
    this.#onMessage(message);
  }

  async #handleClose(code) {
    if (code === 1000 || this.#error) return this.#close(this.#error);
    if (this.#state !== "connecting") throw new Error("The connection to the server was lost.");
    await checkAdmission(this.#token);
    throw new Error("The server responds, but its WebSocket did not open. Check any proxy.");
  }

  #startCapture() {
    this.#state = "streaming";
    const options = { channelCount: 1, channelCountMode: "explicit" };
    const capture = new AudioWorkletNode(this.#context, "capture", options);
    capture.port.onmessage = ({ data }) => this.#sendChunk(data);
    this.#source.node.connect(capture).connect(this.#context.destination); // keeps it running
    this.#source.start((error) => this.stop(error));
  }

  #sendChunk(chunk) {
    if (this.#state !== "streaming") return;
    const bytesPerSecond = 2 * this.#context.sampleRate;
    this.#socket.send(chunk);
    this.#sentSeconds += chunk.byteLength / bytesPerSecond;
    this.#lastSendTimeMs = performance.now();
    this.#startReplyTimer();
    if (this.#socket.bufferedAmount > MAX_BACKLOG_SECONDS * bytesPerSecond) {
      this.#close(new Error("The server or the network cannot keep up with the audio."));
    }
  }

  #startReplyTimer(seconds = REPLY_TIMEOUT_SECONDS) {
    this.#replyTimer ??= setTimeout(
      () => this.#close(new Error("The server is not responding, so the last turn may be missing.")),
      1000 * seconds,
    );
  }

  #resetReplyTimer() {
    clearTimeout(this.#replyTimer);
    this.#replyTimer = null;
    if (this.#state === "stopping") this.#startReplyTimer(STOP_TIMEOUT_SECONDS);
  }

  // It does not wait for the closing handshake, which a frozen server would never complete.
  #close(error) {
    if (this.#state === "closed") return;
    this.#state = "closed";
    this.#resetReplyTimer();
    this.#source?.stop();
    this.#context.close();
    if (this.#socket) Object.assign(this.#socket, { onmessage: null, onclose: null }).close();
    if (error) this.#completion.reject(error);
    else this.#completion.resolve();
  }
}

// `resume` never settles if autoplay is blocked, or in Firefox if there is no output device.
function resumeAudio(context) {
  return new Promise((resolve, reject) => {
    context.resume().then(resolve, reject);
    const text = "The browser did not start audio. Check the output device, and use a button.";
    setTimeout(() => reject(new Error(text)), 1000 * AUDIO_START_TIMEOUT_SECONDS);
  });
}
