"""Audio sources, PCM decoding, and framing into the 10 ms frames at 16 kHz of later stages."""

SAMPLE_RATE = 16_000  # Hz
HOP_LENGTH = 160  # samples
FRAMES_PER_SECOND = SAMPLE_RATE // HOP_LENGTH
