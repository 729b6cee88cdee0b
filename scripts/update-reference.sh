#!/bin/sh
# Writes the commands and options of the build anew at the end of docs/reference.md.
set -eu
cd "$(dirname "$0")/.."
tables=$(build/bin/gpuseat manual)
opening=$(sed '/^<!--/q' docs/reference.md)
printf '%s\n\n%s\n' "$opening" "$tables" >docs/reference.md
