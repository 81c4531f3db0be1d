// An audio worklet that posts its input as 16-bit little-endian PCM, in 40 ms chunks.

const CHUNK_SAMPLES = Math.round(sampleRate * 0.04);

class CaptureProcessor extends AudioWorkletProcessor {
  chunk = new DataView(new ArrayBuffer(2 * CHUNK_SAMPLES));
  sampleCount = 0;

  process([[samples = []]]) {
    for (const sample of samples) {
      this.chunk.setInt16(2 * this.sampleCount++, 32767 * Math.max(-1, Math.min(1, sample)), true);
      if (this.sampleCount === CHUNK_SAMPLES) {
        this.port.postMessage(this.chunk.buffer);
        this.sampleCount = 0;
      }
    }
    return true;
  }
}

registerProcessor("capture", CaptureProcessor);
