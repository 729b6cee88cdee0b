#!/bin/sh
for T in 300 310; do
  T=$T gpuseat add -- sh -c 'echo $T >> ran'
done
gpuseat add --wait
gpuseat add time=1h -- sh -c 'echo stuck; exit 3'
