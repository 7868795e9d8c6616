#!/bin/sh
# Pins what label.in and deploy.in need. Packages whose version the project's own lock must decide are left out.
set -eu
cd "$(dirname "$0")"
own=$(printf -- '--no-emit-package %s ' numpy pillow pydicom jinja2 markupsafe pyyaml filelock cuda-bindings cuda-pathfinder)
lock() {
    host=$1
    shift
    uv pip compile --quiet --upgrade --no-annotate --custom-compile-command 'sh scripts/hosts/lock.sh' $own "$@" \
        "$host.in" --output-file "$host.lock"
}
lock label --universal --python-version "$(cat ../../.python-version)"
lock deploy --python-version 3.12 --python-platform x86_64-manylinux_2_36
