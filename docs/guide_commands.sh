#!/usr/bin/env bash
# Runs the commands of running-a-model.md on that page's model.
set -euxo pipefail
cd docs
commands=$(sed -n 's,^tools/bazel run //tools:oarlock --,../tools/oarlock,p' running-a-model.md)
output=$(bash -ec "$commands")
grep 'fused matmul + relu' <<<"$output"
grep "output 'y': f32\[4,2\]" <<<"$output"
