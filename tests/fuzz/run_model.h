// Runs what an importer has accepted, since converters run only once shapes are known.

#ifndef OARLOCK_TESTS_FUZZ_RUN_MODEL_H_
#define OARLOCK_TESTS_FUZZ_RUN_MODEL_H_

#include <filesystem>
#include <set>
#include <sstream>

#include "oarlock/framework/runtime/session.h"
#include "oarlock/kernels/builtins.h"
#include "oarlock/tools/cli/inputs.h"

namespace oarlock::test {

inline Options FuzzOptions(size_t input_size) {
  return {.use_onednn = input_size % 2 == 0, .threads = 1, .max_tensor_bytes = 1 << 16};
}

inline void RunModel(const Program& program, const Options& options) {
  const Session session(program, DefaultRegistry(), options);
  std::ostringstream notes;
  std::set<std::filesystem::path> read;
  // A loop may be valid and yet never end.
  int questions = 0;
  session.RunWith(cli::GatherInputs(session.program().inputs(),
                                    {.max_tensor_bytes = options.max_tensor_bytes}, read, notes),
                  {.cancelled = [&] { return ++questions > 200; }});
}

}  // namespace oarlock::test

#endif  // OARLOCK_TESTS_FUZZ_RUN_MODEL_H_
