from streamqa.profiling.stages import StageTimer


def test_stage_time_excludes_nested_stage(monkeypatch):
    clock_readings = iter([0, 1, 4, 10])
    monkeypatch.setattr("streamqa.profiling.stages.perf_counter", lambda: next(clock_readings))
    timer = StageTimer()
    timer.wrap("outer", timer.wrap("inner", list))()
    timer.end_chunk(had_decision=False)
    assert timer.samples == {"inner": [3], "outer": [7]}
