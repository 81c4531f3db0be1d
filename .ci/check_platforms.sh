#!/usr/bin/env bash
# Checks that the default install resolves on each platform, from wheels except where listed. Needs uv.
set -euo pipefail
cd "$(dirname "$0")/.."

# Given pyproject.toml, uv would build the project's metadata for each resolution.
dependencies=$(python3 -c 'import sys, tomllib
print(*tomllib.load(sys.stdin.buffer)["project"]["dependencies"], sep="\n")' <pyproject.toml)

for platform in {x86_64,aarch64}-{unknown-linux-gnu,apple-darwin,pc-windows-msvc}; do
    source_packages=(--no-binary srt)  # a dependency of vosk, in pure Python
    expected_vosk_count=1
    if [ "$platform" = aarch64-pc-windows-msvc ]; then
        source_packages=(--no-binary samplerate --no-binary webrtcvad-wheels --no-binary pyyaml)
        expected_vosk_count=0
    fi
    for python_version in 3.11 3.13; do
        echo "Resolving for $platform, Python $python_version"
        requirements=$(uv pip compile - <<<"$dependencies" --quiet --python "$(command -v python3)" \
            --python-platform "$platform" --python-version "$python_version" \
            --only-binary :all: "${source_packages[@]}")
        if [ "$(grep -c '^vosk==' <<<"$requirements")" != "$expected_vosk_count" ]; then
            echo "expected $expected_vosk_count vosk requirement(s) on $platform" >&2
            exit 1
        fi
    done
done
