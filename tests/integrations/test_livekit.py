"""Speech through real LiveKit sessions, on a simulated clock that is independent of load."""

import asyncio

import pytest
from livekit import rtc
from livekit.agents import DEFAULT_API_CONNECT_OPTIONS, Agent, AgentSession, stt
from livekit.agents.voice.io import AudioInput

from bench import simulated_time
from streamqa import PipelineConfig
from streamqa.audio.pcm import to_int16
from streamqa.errors import InputError
from streamqa.integrations.livekit import STT, TurnDetector
from streamqa.runtime import async_session
from tests.runtime.recognizers import FailingOnceRecognizer

QUESTION, STATEMENT = "Can you open the door?", "I would like a large coffee."
EventType = stt.SpeechEventType


def generate_frames(pcm, rate=16_000):
    chunk_bytes = 2 * rate // 25
    for offset in range(0, len(pcm), chunk_bytes):
        yield rtc.AudioFrame(chunk := pcm[offset : offset + chunk_bytes], rate, 1, len(chunk) // 2)


class MockMicrophone(AudioInput):
    def __init__(self, pcm):
        super().__init__(label="test")
        self.frames = generate_frames(pcm)
        self.finished = asyncio.Event()

    async def __anext__(self):
        await asyncio.sleep(0.04)
        if frame := next(self.frames, None):
            return frame
        self.finished.set()
        raise StopAsyncIteration


class MockHostedSTT(stt.STT):
    """Sends each transcript once the received audio reaches the transcript's time."""

    def __init__(self, transcripts):
        super().__init__(capabilities=stt.STTCapabilities(streaming=True, interim_results=True))
        self.transcripts = list(transcripts)

    async def _recognize_impl(self, *_, **__):
        raise NotImplementedError

    def stream(self, **_):
        return MockHostedStream(stt=self, conn_options=DEFAULT_API_CONNECT_OPTIONS)


class MockHostedStream(stt.RecognizeStream):
    async def _run(self):
        audio_seconds, pending = 0.0, self._stt.transcripts
        async for frame in self._input_ch:
            audio_seconds += frame.duration
            while pending and pending[0][0] <= audio_seconds:
                _, text, final = pending.pop(0)
                event_type = EventType.FINAL_TRANSCRIPT if final else EventType.INTERIM_TRANSCRIPT
                self._event_ch.send_nowait(
                    stt.SpeechEvent(event_type, "", [stt.SpeechData("en", text)])
                )


class RecordingAgent(Agent):
    """Records each committed message with the latest turn event at that time."""

    def __init__(self, turn_emitter):
        super().__init__(instructions="")
        self.turns, self.committed = [], []
        turn_emitter.on("turn", self.turns.append)

    async def on_user_turn_completed(self, turn_ctx, new_message):
        self.committed.append((new_message.text_content, self.turns[-1] if self.turns else None))


def create_session(stt_plugin, detection):
    handling = {
        "turn_detection": detection,
        "endpointing": {"min_delay": 0},
        "interruption": {"mode": "vad"},
    }
    return AgentSession(stt=stt_plugin, turn_handling=handling)


def run_session(pcm, stt_plugin, detection, after_audio=None, after_start=None):
    async def main():
        session = create_session(stt_plugin, detection)
        if isinstance(detection, TurnDetector):
            detection.attach(session)
        agent = RecordingAgent(stt_plugin if isinstance(detection, str) else detection)
        session.input.audio = microphone = MockMicrophone(pcm)
        await session.start(agent, record=False)
        if after_start:
            after_start(session)
        await microphone.finished.wait()
        if after_audio:
            await after_audio(session)
        committed = list(agent.committed)
        await session.aclose()
        return committed, agent.turns

    return simulated_time.run_coroutine(main())


def test_detector_ends_turns_for_any_transcript_timing(hosted_call):
    committed, _ = run_session(
        hosted_call.pcm, MockHostedSTT(hosted_call.transcripts), TurnDetector()
    )
    assert " ".join(text for text, _ in committed) == hosted_call.final_text
    assert [(turn.text == text, turn.is_question) for text, turn in committed] == [
        (True, True),
        (True, False),
    ]


def test_late_words_revise_their_turn(late_transcript_call):
    pcm, transcripts = late_transcript_call
    _, turns = run_session(pcm, MockHostedSTT(transcripts), TurnDetector(max_endpoint_delay=1))
    assert [(turn.type, turn.turn_id, turn.text) for turn in turns] == [
        ("turn", 0, ""),
        ("turn_revised", 0, QUESTION),
        ("turn", 1, STATEMENT),
    ]


def test_pause_under_endpoint_delay_does_not_end_turn(speak):
    first, second = "I would like a large coffee and", "a slice of lemon cake."
    ends = [len(speak(*parts)) / 16_000 for parts in ([first], [first, 0.4, second])]
    hosted_stt = MockHostedSTT([(ends[0] + 0.1, first, True), (ends[1] + 0.1, second, True)])
    pcm = to_int16(speak(first, 0.4, second, 3.5)).tobytes()
    committed, _ = run_session(pcm, hosted_stt, TurnDetector(min_endpoint_delay=1))
    assert [text for text, _ in committed] == [f"{first} {second}"]


def test_detector_requires_exactly_one_session():
    async def main():
        detector = TurnDetector()
        with pytest.raises(InputError, match=r"detector\.attach\(session\)"):
            detector.stream()
        detector.attach(create_session(MockHostedSTT([]), detector))
        with pytest.raises(InputError, match="one for each session"):
            detector.attach(create_session(MockHostedSTT([]), detector))

    asyncio.run(main())


def test_prediction_timeout_covers_endpoint_delay_and_transcript_timeout():
    async def get_prediction_timeout(**options):
        detector = TurnDetector(**options)
        detector.attach(create_session(MockHostedSTT([]), detector))
        stream = detector.stream()
        await stream.aclose()
        return stream.prediction_timeout

    expected = asyncio.run(get_prediction_timeout(transcript_timeout=0))
    expected += PipelineConfig().transcript_timeout
    assert asyncio.run(get_prediction_timeout()) == expected
    assert asyncio.run(get_prediction_timeout(max_endpoint_delay=20, transcript_timeout=5)) == 27


def test_stt_transcribes_and_ends_turns(call):
    committed, _ = run_session(call.pcm, STT(partials=False), "stt")
    assert [(text, turn.is_question) for text, turn in committed] == [
        (QUESTION, True),
        (STATEMENT, False),
    ]


def test_push_to_talk_flushes_stt(speak):
    async def commit_turn(session):
        assert await session.commit_user_turn() == QUESTION
        await asyncio.sleep(0.1)

    pcm = to_int16(speak(QUESTION)).tobytes()
    ((text, turn),), _ = run_session(
        pcm, STT(partials=False, min_endpoint_delay=3), "manual", commit_turn
    )
    assert (text, turn.reason) == (QUESTION, "flush")


@pytest.mark.parametrize("uses_streamqa_stt", [True, False], ids=["stt", "detector"])
def test_mute_mid_word_keeps_words_in_their_turn(speak, truncated_pcm, uses_streamqa_stt):
    next_pcm = to_int16(speak(0.2, STATEMENT, 4.0)).tobytes()

    async def unmute(session):
        await asyncio.sleep(8)
        session.input.audio = microphone = MockMicrophone(next_pcm)
        await microphone.finished.wait()

    transcripts = [
        (1.0, "Can you open", True),
        (len(truncated_pcm + next_pcm) / 32_000 - 3.7, STATEMENT, True),
    ]
    parts = (
        (STT(partials=False), "stt")
        if uses_streamqa_stt
        else (MockHostedSTT(transcripts), TurnDetector())
    )
    committed, turns = run_session(truncated_pcm, *parts, unmute)
    (first, _), (second, _) = committed
    assert (first[:12], second) == ("Can you open", STATEMENT)
    assert [turn for _, turn in committed] == turns


@pytest.mark.parametrize("uses_streamqa_stt", [True, False], ids=["stt", "detector"])
def test_session_close_mid_word_emits_turn(truncated_pcm, uses_streamqa_stt):
    external = MockHostedSTT([(1.0, "Can you open", True)]), TurnDetector()
    _, turns = run_session(
        truncated_pcm, *((STT(partials=False), "stt") if uses_streamqa_stt else external)
    )
    assert [turn.text[:12] for turn in turns] == ["Can you open"]


async def recognize_pcm(stt_plugin, pcm, rate, events=None):
    events = [] if events is None else events
    async with stt_plugin.stream() as stream:
        for frame in generate_frames(pcm, rate):
            stream.push_frame(frame)
        stream.end_input()
        async for event in stream:
            events.append(event)
    return events


def test_stt_drops_no_audio_of_recording(speak, monkeypatch):
    monkeypatch.setattr(async_session, "MAX_QUEUED_AUDIO_SECONDS", 0.5)
    pcm = to_int16(speak(1.0, QUESTION, 3.2, rate=48_000)).tobytes()
    events = simulated_time.run_coroutine(recognize_pcm(STT(), pcm, 48_000))
    usage = [event.recognition_usage.audio_duration for event in events if event.recognition_usage]
    assert sum(usage) == pytest.approx(len(pcm) / 96_000)
    event_types = list(dict.fromkeys(event.type for event in events if not event.recognition_usage))
    assert event_types == [
        EventType.START_OF_SPEECH,
        EventType.INTERIM_TRANSCRIPT,
        EventType.PREFLIGHT_TRANSCRIPT,
        EventType.FINAL_TRANSCRIPT,
        EventType.END_OF_SPEECH,
    ]
    final = next(
        event for event in events if event.type == EventType.FINAL_TRANSCRIPT
    ).alternatives[0]
    assert (final.text, final.metadata["is_question"]) == (QUESTION, True)
    assert 0.9 < final.start_time < final.end_time


def test_stt_reports_transient_error_and_usage(speak):
    errors, sessions = [], []

    def subscribe(session):
        sessions.append(session)
        session.on("error", lambda event: errors.append(event.error))

    pcm = to_int16(speak(QUESTION, 1.0, STATEMENT, 1.2)).tobytes()
    plugin = STT(
        asr=FailingOnceRecognizer(), partials=False, min_endpoint_delay=0.7, max_endpoint_delay=0.7
    )
    committed, turns = run_session(pcm, plugin, "stt", after_start=subscribe)
    assert [text for text, _ in committed] == [QUESTION, STATEMENT]
    assert [(str(e.error), e.recoverable) for e in errors] == [("the recognizer failed", True)]
    (usage,) = sessions[0].usage.model_usage
    assert turns[-1].end < usage.audio_duration <= len(pcm) / 32_000


def test_speech_over_uninterruptible_greeting_takes_no_words(speak):
    async def generate_greeting():
        await asyncio.sleep(2.2)
        yield "Welcome."

    speech = speak(0.2, QUESTION, 0.8, STATEMENT)
    committed, turns = run_session(
        to_int16(speech).tobytes() + bytes(64_000),
        MockHostedSTT([(len(speech) / 16_000 + 0.2, STATEMENT, True)]),
        TurnDetector(max_endpoint_delay=0.5),
        after_start=lambda session: session.say(generate_greeting(), allow_interruptions=False),
    )
    assert [text for text, _ in committed] == [turn.text for turn in turns] == [STATEMENT]
    assert turns[0].reason == "silence"


def test_detector_commits_words_for_which_vad_detects_no_speech():
    committed, _ = run_session(
        bytes(64_000), MockHostedSTT([(0.5, QUESTION, True)]), TurnDetector(max_endpoint_delay=0.5)
    )
    assert [text for text, _ in committed] == [QUESTION]


def test_detector_predicts_p_end_of_turn(speak):
    async def main():
        detector, turns = TurnDetector(transcript_timeout=0, endpoint_threshold=1), []
        detector.on("turn", turns.append)
        detector.attach(create_session(MockHostedSTT([]), detector))
        stream = detector.stream()
        for frame in generate_frames(to_int16(speak(QUESTION)).tobytes()):
            stream.push_audio(frame)
        prediction, threshold = await stream.predict(), await stream.unlikely_threshold(None)
        await stream.aclose()
        assert threshold <= prediction.end_of_turn_probability == turns[0].p_end < 1

    simulated_time.run_coroutine(main())


@pytest.mark.parametrize("uses_streamqa_stt", [True, False], ids=["stt", "detector"])
def test_update_options_configures_running_stream(truncated_pcm, uses_streamqa_stt):
    adapter = STT(partials=False) if uses_streamqa_stt else TurnDetector()

    async def update_options(session):
        adapter.update_options(min_endpoint_delay=3.5, max_endpoint_delay=3.5, question_threshold=1)
        with pytest.raises(InputError, match="must not exceed"):
            adapter.update_options(max_endpoint_delay=1)
        await asyncio.sleep(6)

    parts = (
        (adapter, "stt") if uses_streamqa_stt else (MockHostedSTT([(1, QUESTION, True)]), adapter)
    )
    _, (turn,) = run_session(truncated_pcm, *parts, update_options)
    assert (turn.at - turn.end >= 3.4, turn.is_question) == (True, False)


def test_session_keyterms_add_to_those_in_options(monkeypatch):
    received = []
    monkeypatch.setattr(
        "streamqa.asr.guard.GuardedRecognizerStream.set_keyterms",
        lambda _, keyterms: received.append(keyterms),
    )

    async def main():
        plugin = STT(keyterms=["Harper"])
        session = AgentSession(
            stt=plugin,
            stt_context_options={"keyterms": ["Elm Street"]},
            turn_handling={"turn_detection": "stt", "interruption": {"mode": "vad"}},
        )
        await session.start(Agent(instructions=""), record=False)
        await asyncio.sleep(0.1)
        plugin.update_options(keyterms=["Valley"])
        await asyncio.sleep(0.1)
        await session.aclose()

    simulated_time.run_coroutine(main())
    assert received == [("Harper", "Elm Street"), ("Valley", "Elm Street")]


def test_persistent_recognizer_error_keeps_words_so_far(failing_recognizer, call):
    events = asyncio.run(recognize_pcm(STT(asr=failing_recognizer), call.pcm[:96_000], 16_000))
    event_types = [event.type for event in events]
    assert (
        event_types.count(EventType.START_OF_SPEECH)
        == event_types.count(EventType.END_OF_SPEECH)
        == 1
    )
    finals = (
        event.alternatives[0].text for event in events if event.type == EventType.FINAL_TRANSCRIPT
    )
    assert [text[:7] for text in finals if text] == ["Can you"]


def test_stream_raises_on_file_header(question_file):
    with pytest.raises(InputError, match="header"):
        asyncio.run(recognize_pcm(STT(), question_file.read_bytes(), 16_000))


def test_stream_raises_on_invalid_option():
    with pytest.raises(InputError, match="endpoint_threshold must be over 0"):
        asyncio.run(recognize_pcm(STT(endpoint_threshold=-1), bytes(6400), 16_000))


def test_stream_raises_on_language_that_recognizer_lacks():
    with pytest.raises(InputError, match="only English"):
        asyncio.run(recognize_pcm(STT(language="de"), bytes(6400), 16_000))


@pytest.mark.parametrize(("language", "expected"), [("en_gb", "en-GB"), ("english", "en")])
def test_stt_labels_transcripts_with_normalized_language(language, expected):
    event, _ = asyncio.run(recognize_pcm(STT(language=language), bytes(6400), 16_000))
    assert event.alternatives[0].language == expected


def test_livekit_example_classifies_question(run_example, question_file):
    ((p_question, text),) = run_example("livekit_agent.py", question_file)
    assert p_question > 0.5
    assert text == QUESTION
