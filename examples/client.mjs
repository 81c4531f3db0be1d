// Stream raw audio from stdin to `streamqa serve`, and print each turn.
//
//   ffmpeg -i speech.wav -f s16le -ar 16000 -ac 1 - | node examples/client.mjs [ws://127.0.0.1:8000]
//
// It uses the browser WebSocket API. Node 22 has it; Node 20 needs --experimental-websocket.

const serverUrl = process.argv[2] ?? "ws://127.0.0.1:8000";
const token = process.env.STREAMQA_TOKEN;
const protocols = token ? ["streamqa", `bearer.${token}`] : [];
const socket = new WebSocket(`${serverUrl}/v1/stream?sample_rate=16000`, protocols);

socket.onopen = async () => {
  for await (const chunk of process.stdin) socket.send(chunk);
  socket.send(JSON.stringify({ type: "end" }));
};

socket.onmessage = ({ data }) => {
  const event = JSON.parse(data);
  if (event.type === "turn") console.log(event.is_question ? "question:" : "statement:", event.text);
  if (event.type === "error") exitWithError(event.detail);
};

socket.onerror = () => exitWithError(`${serverUrl} is unreachable, or refused the stream`);
socket.onclose = ({ code }) => code === 1000 || exitWithError(`the stream closed with code ${code}`);

function exitWithError(reason) {
  console.error(reason);
  process.exit(1);
}
