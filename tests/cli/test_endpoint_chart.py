import numpy as np

from streamqa import Pipeline
from streamqa.cli.endpoint_chart import BARS, EndpointChart


def test_chart_shows_rising_p_end_against_threshold():
    chart = EndpointChart(16_000, 1, 0.5)
    for p_end in 0, 0.1, 0.4, 0.6, 0.8, None:
        chart.push(np.zeros(800, np.float32))
        chart.record_p_end(p_end)
    assert [row.plain for row in chart.render_rows(6, 0.75)[:-1]] == [
        "      ",
        "┄┄┄┄█┄    0.75",
        "   ██ ",
        "  ███ ",
        " ▄███ ",
        "     ▲",
    ]


def test_timer_mark_is_independent_of_endpoint(speak):
    samples = speak("Good morning.", 1.8)
    pipeline = Pipeline(asr=None, transcript_timeout=0, min_endpoint_delay=1, max_endpoint_delay=1)
    charts = [EndpointChart(16_000, 1, seconds) for seconds in (0.5, 1.5)]
    for offset in range(0, len(samples), 320):
        pipeline.push(chunk := samples[offset : offset + 320])
        for chart in charts:
            chart.push(chunk)
            chart.record_p_end(pipeline.p_end)
    for chart, expected_offset in zip(charts, (-10, 10), strict=True):
        *_, bottom_row, marks, _ = (row.plain for row in chart.render_rows(80, None))
        assert marks.count("T") == marks.count("▲") == 1
        assert abs(marks.index("T") - marks.index("▲") - expected_offset) <= 1
        assert bottom_row[marks.index("▲") - 1] in BARS[1:]
