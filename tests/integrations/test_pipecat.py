"""Speech through real Pipecat pipelines, on a simulated clock that is independent of load."""

import asyncio

import pytest
import soundfile
from loguru import logger
from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.frames.frames import (
    BotStartedSpeakingFrame,
    BotStoppedSpeakingFrame,
    ErrorFrame,
    InputAudioRawFrame,
    InterimTranscriptionFrame,
    LLMContextFrame,
    LLMContextUserTurnFrame,
    MetricsFrame,
    STTUpdateSettingsFrame,
    TranscriptionFrame,
    UserStoppedSpeakingFrame,
)
from pipecat.metrics.metrics import STTUsageMetricsData, TTFBMetricsData, TurnMetricsData
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineParams
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import (
    LLMUserAggregator,
    LLMUserAggregatorParams,
)
from pipecat.tests.utils import SleepFrame, run_test
from pipecat.turns.user_mute import AlwaysUserMuteStrategy
from pipecat.turns.user_stop import TurnAnalyzerUserTurnStopStrategy
from pipecat.turns.user_turn_processor import UserTurnProcessor
from pipecat.turns.user_turn_strategies import UserTurnStrategies

from bench import pipecat_orders, simulated_time
from streamqa.audio.pcm import to_int16
from streamqa.integrations.pipecat import (
    StreamQASettings,
    StreamQASTTService,
    StreamQATurnAnalyzer,
    StreamQATurnStopStrategy,
    StreamQAUserTurnStrategies,
    TurnFrame,
)
from streamqa.runtime import async_session
from tests.runtime.recognizers import FailingOnceRecognizer

QUESTION, STATEMENT = "Can you open the door?", "I would like a large coffee."


@pytest.fixture(autouse=True)
def disable_pipecat_logging():
    logger.disable("pipecat")


def generate_frames(pcm, transcripts=(), rate=16_000):
    """Yield the audio in real time, and the transcripts at their times."""
    chunk_bytes, pending = 2 * rate // 25, list(transcripts)
    for offset in range(0, len(pcm), chunk_bytes):
        yield InputAudioRawFrame(pcm[offset : offset + chunk_bytes], rate, 1)
        while pending and pending[0][0] <= offset / 2 / rate:
            _, text, final = pending.pop(0)
            yield (TranscriptionFrame if final else InterimTranscriptionFrame)(text, "", "")
        yield SleepFrame(0.04)


def create_aggregator(strategy=None, **params):
    """Its `stop_strategies` lists the strategy that ended each turn, or None for a timeout."""
    params.setdefault("user_turn_strategies", strategy and UserTurnStrategies(stop=[strategy]))
    params = LLMUserAggregatorParams(vad_analyzer=SileroVADAnalyzer(), **params)
    user_aggregator = LLMUserAggregator(LLMContext(), params=params)
    user_aggregator.stop_strategies = []
    user_aggregator.add_event_handler(
        "on_user_turn_stopped",
        lambda _, stop_strategy, message: user_aggregator.stop_strategies.append(stop_strategy),
    )
    return user_aggregator


def run_pipeline(processors, input_frames, **params):
    return simulated_time.run_coroutine(
        run_test(
            Pipeline(processors),
            frames_to_send=list(input_frames),
            pipeline_params=PipelineParams(**params),
        )
    )


def filter_frames(frame_type, received):
    return [frame for frame in received if isinstance(frame, frame_type)]


def get_latest_turns(received):
    """Return the latest `turn` or `turn_revised` event of each turn."""
    return list(
        {frame.turn.turn_id: frame.turn for frame in filter_frames(TurnFrame, received)}.values()
    )


def test_strategy_ends_turns_for_any_transcript_timing(hosted_call):
    strategies = StreamQAUserTurnStrategies()
    user_aggregator = create_aggregator(user_turn_strategies=strategies)
    downstream, _ = run_pipeline([user_aggregator], generate_frames(*hosted_call))

    first, second = get_latest_turns(downstream)
    assert user_aggregator.stop_strategies == 2 * strategies.stop
    assert f"{first.text} {second.text}" == hosted_call.final_text
    assert [frame.text for frame in filter_frames(LLMContextUserTurnFrame, downstream)] == [
        first.text,
        second.text,
    ]
    assert (first.is_question, second.is_question) == (True, False)
    order = filter_frames((TurnFrame, LLMContextFrame), downstream)
    preceding_frames = [
        order[index - 1] for index, frame in enumerate(order) if isinstance(frame, LLMContextFrame)
    ]
    assert [frame.turn for frame in preceding_frames] == [first, second]


def test_late_words_revise_their_turn(late_transcript_call):
    downstream, _ = run_pipeline(
        [create_aggregator(StreamQATurnStopStrategy(max_endpoint_delay=1))],
        generate_frames(*late_transcript_call),
    )
    assert [(turn.type, turn.text) for turn in get_latest_turns(downstream)] == [
        ("turn_revised", QUESTION),
        ("turn", STATEMENT),
    ]


def test_pause_under_endpoint_delay_does_not_end_turn(speak):
    first, second = "I would like a large coffee and", "a slice of lemon cake."
    ends = [len(speak(*parts)) / 16_000 for parts in ([first], [first, 0.4, second])]
    transcripts = [(ends[0] + 0.1, first, True), (ends[1] + 0.1, second, True)]
    pcm = to_int16(speak(first, 0.4, second, 3.5)).tobytes()
    downstream, _ = run_pipeline(
        [create_aggregator(StreamQATurnStopStrategy(min_endpoint_delay=1))],
        generate_frames(pcm, transcripts),
    )
    assert [frame.text for frame in filter_frames(LLMContextUserTurnFrame, downstream)] == [
        f"{first} {second}"
    ]


def test_mute_ends_turn(speak):
    user_aggregator = create_aggregator(strategy := StreamQATurnStopStrategy())
    input_frames = [
        *generate_frames(to_int16(speak(QUESTION)).tobytes()),
        TranscriptionFrame(QUESTION, "", ""),
    ]
    downstream, _ = run_pipeline([user_aggregator], [*input_frames, SleepFrame(4)])
    assert user_aggregator.stop_strategies == [strategy]
    assert [turn.text for turn in get_latest_turns(downstream)] == [QUESTION]


def test_transcripts_without_audio_end_turns():
    user_aggregator = create_aggregator(strategy := StreamQATurnStopStrategy())
    downstream, _ = run_pipeline(
        [user_aggregator], [TranscriptionFrame(QUESTION, "", ""), SleepFrame(4)]
    )
    assert user_aggregator.stop_strategies == [strategy]
    assert [turn.is_question for turn in get_latest_turns(downstream)] == [True]


def test_strategy_works_in_user_turn_processor(call):
    strategies = UserTurnStrategies(stop=[StreamQATurnStopStrategy()])
    downstream, _ = run_pipeline(
        [UserTurnProcessor(user_turn_strategies=strategies)], generate_frames(*call)
    )
    order = [
        type(frame) for frame in filter_frames((TurnFrame, UserStoppedSpeakingFrame), downstream)
    ]
    assert order.count(TurnFrame) == order.count(UserStoppedSpeakingFrame) == 2


@pytest.mark.parametrize("strategy", [None, StreamQATurnStopStrategy], ids=["alone", "paired"])
def test_stt_service_transcribes_and_ends_turns(call, strategy):
    user_aggregator = create_aggregator(strategy and strategy())
    downstream, _ = run_pipeline(
        [StreamQASTTService(partials=False), user_aggregator], generate_frames(call.pcm)
    )
    assert [type(stop_strategy) for stop_strategy in user_aggregator.stop_strategies] == [
        StreamQATurnStopStrategy
    ] * 2
    assert [frame.text for frame in filter_frames(LLMContextUserTurnFrame, downstream)] == [
        QUESTION,
        STATEMENT,
    ]
    assert [frame.turn.is_question for frame in filter_frames(TurnFrame, downstream)] == [
        True,
        False,
    ]


def test_stt_service_sends_interim_text_and_flushes_at_end_frame(speak):
    pcm = to_int16(speak(QUESTION, rate=8000)).tobytes()
    downstream, _ = run_pipeline(
        [StreamQASTTService(min_endpoint_delay=1)], generate_frames(pcm, rate=8000)
    )
    (final,) = filter_frames(TranscriptionFrame, downstream)
    assert filter_frames(InterimTranscriptionFrame, downstream)
    assert (final.text, final.finalized, final.result.reason) == (QUESTION, True, "flush")


def test_mute_mid_word_keeps_words_in_their_turn(speak, truncated_pcm):
    next_pcm = to_int16(speak(STATEMENT, 1.0)).tobytes()
    input_frames = [
        *generate_frames(truncated_pcm),
        SleepFrame(5),
        *generate_frames(next_pcm),
        SleepFrame(4),
    ]
    downstream, _ = run_pipeline(
        [StreamQASTTService(partials=False), create_aggregator()], input_frames
    )
    first, second = (frame.turn for frame in filter_frames(TurnFrame, downstream))
    assert first.text.startswith("Can you open")
    assert [frame.text for frame in filter_frames(LLMContextUserTurnFrame, downstream)] == [
        first.punctuated,
        STATEMENT,
    ]
    assert (first.reason, second.reason) == ("silence", "silence")


def test_persistent_recognizer_error_keeps_words_so_far(failing_recognizer, call):
    downstream, upstream = run_pipeline(
        [StreamQASTTService(asr=failing_recognizer), create_aggregator()],
        generate_frames(call.pcm[:96_000]),
    )
    (turn_frame,), (error,) = (
        filter_frames(TurnFrame, downstream),
        filter_frames(ErrorFrame, upstream),
    )
    assert turn_frame.turn.text.startswith("Can you")
    assert [frame.text for frame in filter_frames(LLMContextUserTurnFrame, downstream)] == [
        turn_frame.turn.punctuated
    ]
    assert "the recognizer failed" in error.error


def get_messages(received):
    return [frame.text for frame in filter_frames(LLMContextUserTurnFrame, received)]


def get_metrics(metrics_type, received):
    metrics = (data for frame in filter_frames(MetricsFrame, received) for data in frame.data)
    return filter_frames(metrics_type, metrics)


def test_stt_service_reports_transient_error_and_metrics(speak):
    pcm = to_int16(speak(QUESTION, 1.0, STATEMENT, 1.0)).tobytes()
    service = StreamQASTTService(
        asr=FailingOnceRecognizer(), partials=False, min_endpoint_delay=0.7, max_endpoint_delay=0.7
    )
    downstream, upstream = run_pipeline(
        [service, create_aggregator()],
        generate_frames(pcm),
        enable_metrics=True,
        enable_usage_metrics=True,
        send_initial_empty_metrics=False,
    )
    assert [frame.error for frame in filter_frames(ErrorFrame, upstream)] == [
        "streamqa: the recognizer failed"
    ]
    assert get_messages(downstream) == [QUESTION, STATEMENT]
    assert [data.value for data in get_metrics(TTFBMetricsData, downstream)] == pytest.approx(
        [0.7, 0.7], abs=0.1
    )
    assert [data.probability for data in get_metrics(TurnMetricsData, downstream)] == [
        turn.p_end for turn in get_latest_turns(downstream)
    ]
    usage = get_metrics(STTUsageMetricsData, downstream)
    assert sum(data.value.audio_seconds for data in usage) == pytest.approx(len(pcm) / 32_000)


def test_muted_speech_gives_no_turn(speak):
    muted_pcm, pcm = (to_int16(speak(*parts)).tobytes() for parts in ([QUESTION], [0.1, STATEMENT]))
    downstream, _ = run_pipeline(
        [
            StreamQASTTService(partials=False, min_endpoint_delay=1),
            create_aggregator(user_mute_strategies=[AlwaysUserMuteStrategy()]),
        ],
        [
            *(BotStartedSpeakingFrame(), SleepFrame(0.1), *generate_frames(muted_pcm)),
            *(BotStoppedSpeakingFrame(), SleepFrame(0.1), *generate_frames(pcm), SleepFrame(4.2)),
        ],
    )
    assert [turn.punctuated for turn in get_latest_turns(downstream)] == [STATEMENT]
    assert get_messages(downstream) == [STATEMENT]


def test_transcript_of_muted_speech_is_dropped_after_unmute(speak):
    muted_pcm, pcm = (to_int16(speak(*parts)).tobytes() for parts in ([QUESTION], [1, STATEMENT]))
    transcripts = [(0.2, QUESTION, False), (0.4, QUESTION, True)]
    transcripts.append((len(pcm) / 32_000 + 0.2, STATEMENT, True))
    user_aggregator = create_aggregator(
        user_turn_strategies=StreamQAUserTurnStrategies(),
        user_mute_strategies=[AlwaysUserMuteStrategy()],
    )
    downstream, _ = run_pipeline(
        [user_aggregator],
        [
            *(BotStartedSpeakingFrame(), SleepFrame(0.1), *generate_frames(muted_pcm)),
            BotStoppedSpeakingFrame(),
            *generate_frames(pcm + bytes(4 * 32_000), transcripts),
        ],
    )
    assert [turn.punctuated for turn in get_latest_turns(downstream)] == [STATEMENT]
    assert get_messages(downstream) == [STATEMENT]


@pytest.mark.parametrize(
    ("overlapping_text", "expected"),
    [("Okay.", [STATEMENT]), ("Stop.", ["Stop.", STATEMENT])],
    ids=["backchannel", "interruption"],
)
def test_late_words_over_bot_speech_decide_barge_in(speak, overlapping_text, expected):
    strategies = StreamQAUserTurnStrategies(transcript_timeout=0.5, max_endpoint_delay=0.5)
    downstream, _ = run_pipeline(
        [create_aggregator(user_turn_strategies=strategies)],
        [
            BotStartedSpeakingFrame(),
            *generate_frames(
                to_int16(speak(0.2, "Okay.", 1.5)).tobytes(), [(2.0, overlapping_text, True)]
            ),
            BotStoppedSpeakingFrame(),
            # The VAD detects no speech for these words.
            *generate_frames(bytes(96_000), [(2.0, STATEMENT, True)]),
        ],
    )
    assert get_messages(downstream) == expected


@pytest.mark.parametrize("uses_streamqa_stt", [True, False], ids=["stt", "strategy"])
def test_settings_frame_configures_pipeline(speak, uses_streamqa_stt):
    service = StreamQASTTService(partials=False)
    deltas = (
        StreamQASettings(min_endpoint_delay=3.5, max_endpoint_delay=3.5, question_threshold=1.0),
        StreamQASettings(max_endpoint_delay=1.0),
    )
    downstream, upstream = run_pipeline(
        [service] if uses_streamqa_stt else [create_aggregator(StreamQATurnStopStrategy())],
        [
            *(STTUpdateSettingsFrame(delta=delta) for delta in deltas),
            *generate_frames(to_int16(speak(QUESTION)).tobytes()),
            TranscriptionFrame(QUESTION, "", ""),
            SleepFrame(5),
        ],
    )
    (turn,), (error,) = get_latest_turns(downstream), filter_frames(ErrorFrame, upstream)
    assert (turn.at - turn.end >= 3.4, turn.reason, turn.is_question) == (True, "silence", False)
    assert "must not exceed" in error.error
    assert service.settings.max_endpoint_delay == (3.5 if uses_streamqa_stt else 3.0)


def test_turn_analyzer_ends_turns_without_transcripts(speak):
    analyzer = StreamQATurnAnalyzer()
    analyzer.configure(min_endpoint_delay=1, max_endpoint_delay=1)
    strategy = TurnAnalyzerUserTurnStopStrategy(turn_analyzer=analyzer, wait_for_transcript=False)
    user_aggregator = create_aggregator(strategy)
    pcm = to_int16(speak(QUESTION, 0.5, STATEMENT, 1.5, QUESTION, 1.5)).tobytes()
    downstream, _ = run_pipeline([user_aggregator], generate_frames(pcm))
    assert user_aggregator.stop_strategies == [strategy, strategy]
    metrics = get_metrics(TurnMetricsData, downstream)
    assert [data.is_complete for data in metrics] == [False, False, True, False, True]
    assert all(0 < data.probability < 1 for data in metrics if data.is_complete)


def test_stt_service_ends_turn_after_dropping_audio(monkeypatch, caplog, call):
    monkeypatch.setattr(async_session, "MAX_QUEUED_AUDIO_SECONDS", 1.0)
    burst = [InputAudioRawFrame(pcm, 16_000, 1) for pcm in (call.pcm[:48_000], call.pcm[48_000:])]
    downstream, _ = run_pipeline([StreamQASTTService(partials=False)], [*burst, SleepFrame(5)])
    (turn_frame,) = filter_frames(TurnFrame, downstream)
    assert (turn_frame.turn.text[:7], turn_frame.turn.reason) == ("Can you", "silence")
    assert "dropping audio" in caplog.text


@pytest.mark.parametrize("uses_streamqa_stt", [True, False], ids=["stt", "strategy"])
def test_hang_up_mid_word_loses_no_word(truncated_pcm, uses_streamqa_stt):
    user_aggregator = create_aggregator(StreamQATurnStopStrategy())
    transcripts = [] if uses_streamqa_stt else [(1.0, "Can you open", True)]
    run_pipeline(
        [StreamQASTTService(), user_aggregator] if uses_streamqa_stt else [user_aggregator],
        generate_frames(truncated_pcm, transcripts),
    )
    (message,) = user_aggregator.messages
    assert message["content"].startswith("Can you open")


def test_file_header_causes_error_frame(question_file):
    _, upstream = run_pipeline(
        [StreamQASTTService()], generate_frames(question_file.read_bytes()[:6400])
    )
    assert "header" in filter_frames(ErrorFrame, upstream)[0].error


@pytest.mark.parametrize(
    "create_processor",
    [
        lambda: StreamQASTTService(endpoint_threshold=-1),
        lambda: create_aggregator(StreamQATurnStopStrategy(endpoint_threshold=-1)),
    ],
    ids=["stt", "strategy"],
)
def test_invalid_option_causes_error_frame(create_processor):
    _, upstream = run_pipeline([create_processor()], generate_frames(bytes(6400)))
    (error,) = filter_frames(ErrorFrame, upstream)
    assert "endpoint_threshold must be over 0" in error.error


def test_pipecat_example_classifies_question(run_example, question_file):
    ((p_question, text),) = run_example("pipecat_bot.py", question_file)
    logger.remove()
    assert p_question > 0.5
    assert text == QUESTION


def test_benchmark_counts_split_turn(speak, tmp_path, capsys):
    speech = speak(0.3, "Thank you.", 3.6, "Goodbye.")
    soundfile.write(tmp_path / "split.wav", speech, 16_000)
    (tmp_path / "manifest.tsv").write_text(
        f"file\tsplit\tspeech_end\nsplit.wav\ttest\t{len(speech) / 16_000 - 0.2}\n"
    )
    pipecat_orders.main([str(tmp_path)])
    rows = [line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines()[2:]]
    assert [(name, split[0], cut_off) for name, split, cut_off, *_ in rows] == [
        (name, "1", "1") for name in pipecat_orders.SYSTEMS
    ]


def test_simulated_clock_waits_for_threads_and_skips_timers():
    async def main():
        sleep_task = asyncio.create_task(asyncio.sleep(3600))
        await asyncio.to_thread(sum, range(100_000))
        before = asyncio.get_running_loop().time()
        await sleep_task
        return before, asyncio.get_running_loop().time()

    assert simulated_time.run_coroutine(main()) == (0, pytest.approx(3600))
