#!/usr/bin/env bash
# Run pytest with Windows Python under Wine. Any arguments go to pytest.
# Needs micromamba, uv, and Debian's wine, wine64 and binutils-mingw-w64-x86-64.
set -euo pipefail
cd "$(dirname "$0")/.."

home=${NEARNET_WINE_DIR:-$PWD/.wine}
python=$home/python
export WINEPREFIX=$home/prefix WINEDEBUG=-all
# Wine's own C runtime lacks functions that NumPy calls, so use the one that comes with Python.
export WINEDLLOVERRIDES="ucrtbase,vcruntime140,vcruntime140_1,msvcp140,bcryptprimitives=n,b"

if [ ! "$home/installed" -nt pyproject.toml ]; then
    [ -d "$python" ] || micromamba create -q -y -p "$python" --platform win-64 \
        --override-channels -c conda-forge python=3.11
    uv pip install -q --python-platform windows --python-version 3.11 --only-binary :all: \
        --target "$python/Lib/site-packages" -r pyproject.toml --extra dev

    # Libraries written in Rust ask for random bytes by a name that Wine 8 does not have.
    echo "EXPORTS ProcessPrng=advapi32.SystemFunction036" > "$home/bcryptprimitives.def"
    x86_64-w64-mingw32-ld --shared --entry 0 -o "$python/bcryptprimitives.dll" \
        "$home/bcryptprimitives.def"
    touch "$home/installed"
fi

# Drive Z: is the root of this machine.
export WINEPATH="Z:$python;Z:$python/Library/bin" PYTHONPATH="Z:$PWD/src"
export NEARNET_CACHE_DIR="Z:$home/kernels" PYTHONPYCACHEPREFIX="Z:$home/bytecode"
# OpenBLAS's threads wait by yielding, which under Wine is so slow that a busy machine stalls.
export OPENBLAS_NUM_THREADS=1
unset PYTHONDONTWRITEBYTECODE
# Python under Wine cannot start unless its standard streams are pipes or a terminal.
: | wine "$python/python.exe" -m pytest -p no:cacheprovider "$@" 2>&1 | cat
