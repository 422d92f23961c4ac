#!/usr/bin/env bash
# The flags move the host's op between backends, and the result stays.
set -euxo pipefail
on=$(./acme)
off=$(./acme --use_onednn=false)
grep 'acme.lrn on onednn' <<<"$on"
grep 'acme.lrn on native' <<<"$off"
grep 'acme.lrn on native' <<<"$(FLAGS_onednn_ops_off=acme.lrn ./acme)"
[[ $off != *onednn* && ${on##*result} == "${off##*result}" ]]
