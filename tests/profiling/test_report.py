import json

import pytest

from streamqa.errors import InputError
from streamqa.profiling.report import BenchmarkReport


def test_saved_distribution_requires_all_quantiles(tmp_path):
    saved = {"settings": {}, "figures": [{"name": "a", "unit": "ms", "value": 1, "samples": 3}]}
    (tmp_path / "run.json").write_text(json.dumps(saved))
    with pytest.raises(InputError, match="not a report"):
        BenchmarkReport.read(tmp_path / "run.json")
