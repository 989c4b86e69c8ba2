#!/usr/bin/env bash
# Fills WINE_TEST_FOLDER with what test_wine.py needs: a Wine prefix, and Windows builds of Python and PowerShell.
set -euo pipefail
project=$(cd "$(dirname "$0")/../.." && pwd)
mkdir -p "${WINE_TEST_FOLDER:?name a folder to fill}"
cd "$WINE_TEST_FOLDER"

# Without mscoree and mshtml, Wine does not offer to download Mono and Gecko.
export WINEPREFIX=$PWD/prefix WINEDEBUG=-all WINEDLLOVERRIDES='mscoree=;mshtml=;winemenubuilder.exe='
wineboot --init
wine winecfg -v win10

micromamba create --quiet --yes --platform win-64 -c conda-forge -p "$PWD/python" python=3.11
micromamba create --quiet --yes --platform win-64 -c conda-forge -p "$PWD/powershell" powershell=7.5
cp powershell/powershell/{pwsh,powershell}.exe

install=(uv pip install --quiet --python-platform windows --python-version 3.11 --target python/Lib/site-packages)
"${install[@]}" -r "$project/agent/pyproject.toml"
"${install[@]}" cryptography==42.0.8 # later releases call functions that Wine 8 lacks
wine python/python.exe -m venv --without-pip --system-site-packages venv </dev/null 2>&1 | cat
