"""The exchange of examples/conversation.py: alone, in Pipecat and in LiveKit, with Piper voices."""

import asyncio
import sys
from dataclasses import dataclass, field

import pytest
import soundfile
from livekit import rtc
from livekit.agents import DEFAULT_API_CONNECT_OPTIONS, Agent, AgentSession, stt
from livekit.agents.voice.io import AudioInput, AudioOutput, AudioOutputCapabilities, TextOutput
from loguru import logger
from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.frames import frames
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineParams
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import (
    LLMContextAggregatorPair,
    LLMUserAggregatorParams,
)
from pipecat.processors.frame_processor import FrameProcessor
from pipecat.services.settings import TTSSettings
from pipecat.services.tts_service import TTSService
from pipecat.tests.utils import SleepFrame, run_test
from pipecat.transports.base_output import BaseOutputTransport
from pipecat.transports.base_transport import TransportParams

from bench import simulated_time
from examples import conversation
from examples.conversation import AGENT_TEXTS, ANSWER, BACKCHANNEL, CHUNK_SAMPLES, INTERRUPTION
from streamqa.audio.pcm import to_int16
from streamqa.integrations.livekit import STT, TurnDetector
from streamqa.integrations.pipecat import StreamQASTTService, StreamQAUserTurnStrategies
from streamqa.runtime.session import Session
from streamqa.text.tokenizer import normalize_token

RATE = 16_000
CHUNK_SECONDS = CHUNK_SAMPLES / RATE
CALL_SECONDS = 13
OPTIONS = {"min_endpoint_delay": 0.5, "max_endpoint_delay": 1.0}


def normalize_text(text):
    return " ".join(map(normalize_token, text.split()))


def synthesize_agent_pcm(text):
    return to_int16(conversation.synthesize_text(text, "john")).tobytes()


@dataclass
class Call:
    """The scripted caller, and what the agent did."""

    caller: conversation.ScriptedCaller = field(default_factory=conversation.ScriptedCaller)
    llm_inputs: list = field(default_factory=list)
    backchannels: list = field(default_factory=list)
    agent_texts: list = field(default_factory=list)  # as the streamqa pipeline received them
    speech_spans: list = field(default_factory=list)  # of the agent, in the caller's samples

    def start_agent_speech(self):
        self.speech_spans.append([self.caller.sample_count, None])
        self.caller.schedule_responses()

    def stop_agent_speech(self):
        self.speech_spans[-1][1] = self.caller.sample_count

    def read_pcm(self):
        return to_int16(self.caller.read_chunk()).tobytes()

    def get_transcripts(self, sample_count):
        """Return what a hosted recognizer sends after the chunk that ends at `sample_count`."""
        return [
            (words, is_final)
            for text, start_index, samples in self.caller.utterances
            for words, is_final, delay in (
                (text.split()[0], False, 0.5 * RATE),
                (text, True, len(samples) + 0.2 * RATE),
            )
            if 0 <= sample_count - start_index - delay < CHUNK_SAMPLES
        ]

    def check_exchange(self):
        _, interruption, answer = self.caller.utterances
        (_, first_end), (_, question_end), _ = self.speech_spans
        assert 0 < first_end - interruption.start_index < len(interruption.samples)
        assert answer.start_index < question_end
        assert [normalize_text(text) for text in self.llm_inputs] == [
            normalize_text(INTERRUPTION),
            normalize_text(ANSWER),
        ]
        assert [normalize_text(text) for text in self.backchannels] == [normalize_text(BACKCHANNEL)]
        assert " ".join(self.agent_texts).split() == " ".join(AGENT_TEXTS).split()


@pytest.fixture
def exchange(monkeypatch):
    logger.disable("pipecat")
    call, push_agent_text = Call(), Session.push_agent_text

    def record_agent_text(session, text):
        call.agent_texts.append(text)
        return push_agent_text(session, text)

    monkeypatch.setattr(Session, "push_agent_text", record_agent_text)
    return call


def test_example_ignores_backchannel_and_stops_at_interruption(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["conversation.py", str(tmp_path / "call.wav")])
    conversation.main()
    lines = [line.split(maxsplit=2) for line in capsys.readouterr().out.splitlines()]
    assert [(label, normalize_text(text)) for _, label, text in lines] == [
        (label, normalize_text(text))
        for label, text in [
            ("agent:", AGENT_TEXTS[0]),
            ("backchannel:", BACKCHANNEL),
            ("interruption:", "the voice stops"),
            ("caller:", INTERRUPTION),
            ("agent:", AGENT_TEXTS[1]),
            ("caller:", ANSWER),
            ("agent:", AGENT_TEXTS[2]),
        ]
    ]
    agent_samples = soundfile.read(tmp_path / "call.wav")[0][:, 0]
    backchannel_end, stop, turn_end = (round(float(line[0]) * RATE) for line in lines[1:4])
    assert agent_samples[backchannel_end:stop].any()
    assert not agent_samples[stop + 2 * CHUNK_SAMPLES : turn_end].any()


class PipecatCaller(FrameProcessor):
    """Fills empty input frames with the caller's voice, and optionally adds hosted transcripts."""

    def __init__(self, call, has_transcripts):
        super().__init__()
        self._call, self._has_transcripts = call, has_transcripts

    async def process_frame(self, frame, direction):
        await super().process_frame(frame, direction)
        if isinstance(frame, frames.BotStartedSpeakingFrame):
            self._call.start_agent_speech()
        elif isinstance(frame, frames.BotStoppedSpeakingFrame):
            self._call.stop_agent_speech()
        elif isinstance(frame, frames.InputAudioRawFrame):
            frame = frames.InputAudioRawFrame(self._call.read_pcm(), RATE, 1)
            for text, is_final in self._call.get_transcripts(self._call.caller.sample_count):
                frame_type = (frames.InterimTranscriptionFrame, frames.TranscriptionFrame)[is_final]
                if self._has_transcripts:
                    await self.push_frame(frame_type(text, "", ""))
        await self.push_frame(frame, direction)


class PipecatScriptedLLM(FrameProcessor):
    def __init__(self, call):
        super().__init__()
        self._call = call

    async def process_frame(self, frame, direction):
        await super().process_frame(frame, direction)
        if isinstance(frame, frames.LLMContextFrame):
            self._call.llm_inputs.append(frame.context.messages[-1]["content"])
            frame = frames.TTSSpeakFrame(AGENT_TEXTS[len(self._call.llm_inputs)])
        await self.push_frame(frame, direction)


class PipecatPiperTTS(TTSService):
    def __init__(self):
        super().__init__(
            push_start_frame=True,
            push_stop_frames=True,
            settings=TTSSettings(model=None, voice=None, language=None),
        )

    async def run_tts(self, text, context_id):
        yield frames.TTSAudioRawFrame(synthesize_agent_pcm(text), RATE, 1, context_id=context_id)


class PipecatSpeaker(BaseOutputTransport):
    async def start(self, frame):
        await super().start(frame)
        await self.set_transport_ready(frame)

    async def write_audio_frame(self, frame):
        await asyncio.sleep(frame.num_frames / frame.sample_rate)
        return True


@pytest.mark.parametrize("uses_streamqa_stt", [True, False], ids=["stt", "strategies"])
def test_exchange_in_pipecat(exchange, uses_streamqa_stt):
    params = LLMUserAggregatorParams(
        vad_analyzer=SileroVADAnalyzer(),
        user_turn_strategies=None if uses_streamqa_stt else StreamQAUserTurnStrategies(**OPTIONS),
    )
    user, assistant = LLMContextAggregatorPair(LLMContext(), user_params=params)
    user.add_event_handler(
        "on_user_backchannel", lambda _, message: exchange.backchannels.append(message.content)
    )
    processors = [
        PipecatCaller(exchange, has_transcripts=not uses_streamqa_stt),
        *([StreamQASTTService(partials=False, **OPTIONS)] if uses_streamqa_stt else []),
        user,
        PipecatScriptedLLM(exchange),
        PipecatPiperTTS(),
        PipecatSpeaker(TransportParams(audio_out_enabled=True)),
        assistant,
    ]
    input_frames = [frames.TTSSpeakFrame(AGENT_TEXTS[0])]
    for _ in range(round(CALL_SECONDS / CHUNK_SECONDS)):
        input_frames += frames.InputAudioRawFrame(b"", RATE, 1), SleepFrame(CHUNK_SECONDS)
    simulated_time.run_coroutine(
        run_test(
            Pipeline(processors),
            frames_to_send=input_frames,
            pipeline_params=PipelineParams(audio_out_sample_rate=RATE),
        )
    )
    exchange.check_exchange()


class LiveKitMicrophone(AudioInput):
    def __init__(self, call):
        super().__init__(label="test")
        self._call = call

    async def __anext__(self):
        await asyncio.sleep(CHUNK_SECONDS)
        return rtc.AudioFrame(self._call.read_pcm(), RATE, 1, CHUNK_SAMPLES)


class LiveKitSpeaker(AudioOutput):
    """Plays each segment, which is one frame, for its duration."""

    def __init__(self, call):
        super().__init__(label="test", capabilities=AudioOutputCapabilities(pause=True))
        self._call, self._timer = call, None

    async def capture_frame(self, frame):
        await super().capture_frame(frame)
        self._call.start_agent_speech()
        self.on_playback_started(created_at=0)
        self._timer = asyncio.get_running_loop().call_later(frame.duration, self._finish, False)

    def flush(self):
        super().flush()

    def clear_buffer(self):
        if self._timer:
            self._timer.cancel()
            self._finish(True)

    def pause(self):
        if self._timer:
            self._call.stop_agent_speech()

    def _finish(self, interrupted):
        self._timer = None
        if self._call.speech_spans[-1][1] is None:
            self._call.stop_agent_speech()
        self.on_playback_finished(playback_position=0, interrupted=interrupted)


class LiveKitCaptions(TextOutput):
    def __init__(self):
        super().__init__(label="test", next_in_chain=None)
        self.text = ""

    async def capture_text(self, text):
        self.text += text

    def flush(self):
        self.text += "\n"


class LiveKitHostedSTT(stt.STT):
    def __init__(self, call):
        super().__init__(capabilities=stt.STTCapabilities(streaming=True, interim_results=True))
        self.call = call

    async def _recognize_impl(self, *_, **__):
        raise NotImplementedError

    def stream(self, **_):
        return LiveKitHostedStream(stt=self, conn_options=DEFAULT_API_CONNECT_OPTIONS)


class LiveKitHostedStream(stt.RecognizeStream):
    async def _run(self):
        event_types = stt.SpeechEventType.INTERIM_TRANSCRIPT, stt.SpeechEventType.FINAL_TRANSCRIPT
        sample_count = 0
        async for frame in self._input_ch:
            sample_count += frame.samples_per_channel
            for text, is_final in self._stt.call.get_transcripts(sample_count):
                self._event_ch.send_nowait(
                    stt.SpeechEvent(event_types[is_final], "", [stt.SpeechData("en", text)])
                )


class LiveKitScriptedAgent(Agent):
    def __init__(self, call):
        super().__init__(instructions="")
        self._call = call

    async def on_enter(self):
        self._say_next_text()

    async def on_user_turn_completed(self, turn_ctx, new_message):
        self._call.llm_inputs.append(new_message.text_content)
        self._say_next_text()

    def _say_next_text(self):
        text = AGENT_TEXTS[len(self._call.llm_inputs)]

        async def generate_audio():
            yield rtc.AudioFrame(pcm := synthesize_agent_pcm(text), RATE, 1, len(pcm) // 2)

        async def generate_tokens():  # an LLM's tokens are parts of words
            for offset in range(0, len(text), 3):
                yield text[offset : offset + 3]

        self.session.say(generate_tokens(), audio=generate_audio())


@pytest.mark.parametrize("uses_streamqa_stt", [True, False], ids=["stt", "detector"])
def test_exchange_in_livekit(exchange, uses_streamqa_stt):
    captions, overlap_decisions = LiveKitCaptions(), []

    async def main():
        adapter = STT(partials=False, **OPTIONS) if uses_streamqa_stt else TurnDetector(**OPTIONS)
        adapter.on(
            "turn", lambda turn: turn.is_backchannel and exchange.backchannels.append(turn.text)
        )
        session = AgentSession(
            stt=adapter if uses_streamqa_stt else LiveKitHostedSTT(exchange),
            aec_warmup_duration=None,
            turn_handling={
                "turn_detection": "stt" if uses_streamqa_stt else adapter,
                "endpointing": {"min_delay": 0},
                "interruption": {"mode": "vad", "min_duration": 0.1},
            },
        )
        if not uses_streamqa_stt:
            adapter.attach(session)
        session.on("overlapping_speech", lambda e: overlap_decisions.append(e.is_interruption))
        session.input.audio = LiveKitMicrophone(exchange)
        session.output.audio, session.output.transcription = LiveKitSpeaker(exchange), captions
        initial_options = dict(session.options.interruption)
        await session.start(LiveKitScriptedAgent(exchange), record=False)
        await asyncio.sleep(CALL_SECONDS)
        await session.aclose()
        assert session.options.interruption == initial_options

    simulated_time.run_coroutine(main())
    exchange.check_exchange()
    assert overlap_decisions == [False, True]
    assert tuple(captions.text.splitlines()) == AGENT_TEXTS
