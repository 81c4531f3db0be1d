#!/usr/bin/env bash
# Sets up what is missing and runs the tests. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
bash scripts/setup.sh
export PATH=$PWD/.venv/node_modules/.bin:$PATH OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
# Container images often set this, and each process that a test starts would recompile its imports.
unset PYTHONDONTWRITEBYTECODE
# Downloads fail if this is inherited with a value over 24 days, which overflows httpcore's poll.
export HF_HUB_ETAG_TIMEOUT=600
# A file stays on one worker, so that its servers and trained models are made once.
.venv/bin/python -m pytest -q --numprocesses auto --maxprocesses 4 --dist loadfile "$@"
