#!/usr/bin/env bash
# Installs what the tests need: Debian or Ubuntu packages, and Python packages in .venv.
set -euo pipefail
cd "$(dirname "$0")/.."

packages=(build-essential chromium cmake espeak-ng firefox-esr libasound2-plugins libportaudio2
          nginx-light pulseaudio pulseaudio-utils)
command -v node >/dev/null || packages+=(nodejs npm)
if ! dpkg -s "${packages[@]}" >/dev/null 2>&1; then
    sudo=$([ "$(id -u)" = 0 ] || echo sudo)
    $sudo apt-get update -q
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends "${packages[@]}"
fi

# pip takes a while to find that it has nothing to do.
if ! cmp -s pyproject.toml .venv/installed.toml; then
    python3 -m venv .venv
    .venv/bin/pip install -q --no-compile -e ".[test,lint]" torch==2.13.0
    cp pyproject.toml .venv/installed.toml
fi

# The JavaScript client needs WebSocket, which Debian 12's Node lacks.
if ! PATH=.venv/node_modules/.bin:$PATH node --experimental-websocket -e 0 2>/dev/null; then
    npm install --silent --prefix .venv node@22
fi
