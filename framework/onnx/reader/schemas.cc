#include "oarlock/framework/onnx/reader/schemas.h"

#include <onnx/defs/operator_sets.h>

#include <algorithm>
#include <array>
#include <map>
#include <mutex>
#include <set>

#include "oarlock/platform/text.h"

namespace oarlock::internal {
namespace {

struct SchemaVersion {
  std::string_view op_type;
  int since;
  onnx::OpSchema (*make)();
};

// The build takes this list from operator_sets.h.
constexpr auto kSchemaVersions = std::to_array<SchemaVersion>({
#define OARLOCK_SCHEMA(since, op) \
  {#op, since, onnx::GetOpSchema<onnx::ONNX_OPERATOR_SET_SCHEMA_CLASS_NAME(Onnx, since, op)>},
#include "oarlock/framework/onnx/schema_list.inc"
#undef OARLOCK_SCHEMA
});

// An op that ONNX has added, or given more attributes or outputs, since the release of its library.
// Other later changes only allow more dtypes or values, which no schema is asked about.
struct LaterVersion {
  std::string_view op_type;
  int since;
  std::string_view attributes;  // These are the new ones.
};

constexpr auto kLaterVersions = std::to_array<LaterVersion>({
    {"Attention", 25, "left_window_size right_window_size"},
    {"CausalConvWithState", 29, "dilation"},
    {"DequantizePacked", 29, "format output_dtype shape"},
    {"Expm1", 29},
    {"GeGLU", 29, "approximate"},
    {"GroupedMatMul", 29, "transB"},
    {"HammingWindow", 29, "alpha beta"},
    {"LinearAttention", 29, "v_num_heads"},
    {"Log1p", 29},
    {"LogCumSumExp", 29, "axis"},
    {"MeanVarianceNormalization", 29, "epsilon"},
    {"Pack", 29, "axis bits group_size output_type radix"},
    // ONNX Runtime defines this one, in ONNX's own domain.
    {"SimplifiedLayerNormalization", 1, "axis epsilon stash_type"},
    {"SpaceToDepth", 28, "mode"},
    {"SwiGLU", 28, "alpha"},
    {"Unpack", 29, "axis bits group_size radix"},
});

const onnx::OpSchema& BuiltSchema(const SchemaVersion& version) {
  static std::mutex mutex;
  // It is never destroyed, since a thread may still import as the process exits.
  static auto* const built = new std::map<const SchemaVersion*, onnx::OpSchema>;
  const std::scoped_lock lock(mutex);
  auto found = built->find(&version);
  if (found == built->end()) {
    onnx::OpSchema schema = version.make();
    schema.Finalize();
    found = built->emplace(&version, std::move(schema)).first;
  }
  return found->second;
}

}  // namespace

bool IsNewerThanLibrary(std::string_view op_type, int opset) {
  return std::ranges::any_of(kLaterVersions, [&](const LaterVersion& version) {
    return version.op_type == op_type && version.since <= opset;
  });
}

bool HasLaterAttribute(std::string_view op_type, int opset, std::string_view attribute) {
  return std::ranges::any_of(kLaterVersions, [&](const LaterVersion& version) {
    return version.op_type == op_type && version.since <= opset &&
           std::ranges::count(SplitText(version.attributes, ' '), attribute) > 0;
  });
}

const onnx::OpSchema* FindSchema(std::string_view op_type, int opset) {
  const SchemaVersion* newest = nullptr;
  for (const SchemaVersion& version : kSchemaVersions) {
    if (version.op_type == op_type && version.since <= opset &&
        (newest == nullptr || version.since > newest->since))
      newest = &version;
  }
  return newest != nullptr ? &BuiltSchema(*newest) : nullptr;
}

std::vector<std::string> OpsWithFunctionBodies() {
  std::set<std::string> names;
  for (const SchemaVersion& version : kSchemaVersions) {
    const onnx::OpSchema* schema = FindSchema(version.op_type, kNewestOpset);
    if (schema->HasFunction()) names.insert(schema->Name());
  }
  return {names.begin(), names.end()};
}

}  // namespace oarlock::internal
