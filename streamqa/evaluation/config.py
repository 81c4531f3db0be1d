"""The options of an evaluation."""

from dataclasses import dataclass, field, replace

from streamqa.config import PipelineConfig
from streamqa.evaluation.audio import AudioLoader
from streamqa.evaluation.pitch import PitchTrackerName
from streamqa.evaluation.sweep import BaselineName
from streamqa.pipeline import Pipeline


@dataclass(frozen=True)
class EvaluationConfig:
    """The system under test and the test condition.

    Attributes:
        pipeline_config: the options of each pipeline. Its `sample_rate` follows the audio. With
            `asr=None`, the corpus's words are the external transcript, unless
            `transcript_timeout` is 0, which selects audio alone.
        audio_loader: applies the resampling and the noise.
        pitch_tracker: the source of F0 for the pitch metrics.
        limit: the maximum number of streams, recordings or clips. None scores all of them.
        use_context: give the other party's text to `push_agent_text`.
        sweep: also replay each run at other values of `endpoint_threshold`.
        baselines: the other systems to sweep.
        job_count: the number of processes. With several, `pipeline_config` must be picklable.
    """

    pipeline_config: PipelineConfig
    audio_loader: AudioLoader = field(default_factory=AudioLoader)
    pitch_tracker: PitchTrackerName = "own"
    limit: int | None = None
    use_context: bool = False
    sweep: bool = False
    baselines: tuple[BaselineName, ...] = ()
    job_count: int = 1

    @property
    def is_audio_only(self) -> bool:
        return self.pipeline_config.asr is None and self.pipeline_config.transcript_timeout == 0

    @property
    def uses_external_transcript(self) -> bool:
        return self.pipeline_config.asr is None and not self.is_audio_only

    def create_pipeline(self, sample_rate: int) -> Pipeline:
        """Return a new pipeline for audio at `sample_rate` Hz."""
        return Pipeline.from_config(replace(self.pipeline_config, sample_rate=sample_rate))
