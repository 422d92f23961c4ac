// Defines a gflag for each option in options.h.

#include <gflags/gflags.h>

#include "oarlock/platform/flag_defaults.h"

#define OARLOCK_FLAG(type, flag_type, name, initial, help) \
  DEFINE_##flag_type(name, oarlock::internal::AsFlag(oarlock::Options().name), help);
OARLOCK_INTERNAL_OPTIONS(OARLOCK_FLAG)
DEFINE_bool(use_mkldnn, true, "Paddle's older name for --use_onednn.");
