// The page's HTTP requests, and the diagnosis of a WebSocket that did not open.

const REQUEST_TIMEOUT_MS = 10_000;
const UNREACHABLE_TEXT = "The server is unreachable. Check that streamqa serve is running.";
const GATEWAY_ERROR_STATUSES = [502, 504]; // a proxy responds, and the server does not

export class TokenError extends Error {}

export async function fetchFile(path) {
  const response = await sendRequest(path);
  if (!response.ok) throw new Error(`The server returned status ${response.status} for ${path}.`);
  return response;
}

// Rejects with the reason if the server would refuse a stream, which a WebSocket does not report.
export async function checkAdmission(token) {
  if (!/^[\w.~-]*$/.test(token)) {
    throw new TokenError("The token is wrong: it can have only letters, digits and . _ ~ -");
  }
  const response = await sendRequest("v1/stream", token ? { Authorization: `Bearer ${token}` } : {});
  if (response.ok) return;
  if (response.status === 401) {
    throw new TokenError(token ? "The token is wrong." : "This server needs a token.");
  }
  const { detail } = await response.json().catch(() => ({}));
  if (!detail) throw new Error(`The server is unavailable: status ${response.status}.`);
  if (response.status === 503) throw new Error("The server is full. Try again in a moment.");
  throw new Error(`The server refused the stream: ${detail}`);
}

async function sendRequest(path, headers) {
  const options = { headers, cache: "no-cache", signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS) };
  const response = await fetch(path, options).catch(() => null);
  if (!response || GATEWAY_ERROR_STATUSES.includes(response.status)) {
    throw new Error(UNREACHABLE_TEXT);
  }
  return response;
}
