// Each audio source has an audio `node`, `start(onEnd)` and `stop()`. A file also has a `duration`.

const MICROPHONE_ERROR_TEXTS = {
  NotAllowedError: "Permission to use the microphone was refused. Allow it in the site's settings.",
  NotFoundError: "No microphone was found.",
};

// Noise suppression and gain control add word errors; docs/server.md has the measurements.
export async function openMicrophone(context, { echoCancellation }) {
  const audio = { echoCancellation, noiseSuppression: false, autoGainControl: false };
  const mediaStream = await navigator.mediaDevices.getUserMedia({ audio }).catch((error) => {
    throw new Error(
      MICROPHONE_ERROR_TEXTS[error.name] ?? `The microphone cannot be used: ${error.message}`,
    );
  });
  const [track] = mediaStream.getAudioTracks();
  return {
    node: context.createMediaStreamSource(mediaStream),
    start(onEnd) {
      track.onended = () => onEnd(new Error("The microphone was disconnected."));
      if (track.readyState === "ended") track.onended();
    },
    stop: () => track.stop(),
  };
}

// A file is streamed in real time as it plays, so its latencies are those of live speech.
// `file` is a File or a Response.
export async function openRecording(context, name, file) {
  const node = new AudioBufferSourceNode(context, { buffer: await decodeFile(context, name, file) });
  node.connect(context.destination);
  return {
    node,
    duration: node.buffer.duration,
    start(onEnd) {
      node.onended = () => onEnd();
      node.start();
    },
    stop: () => node.disconnect(),
  };
}

export async function decodeFile(context, name, file) {
  try {
    return await context.decodeAudioData(await file.arrayBuffer());
  } catch {
    throw new Error(`${name} is not audio that this browser can play.`);
  }
}
