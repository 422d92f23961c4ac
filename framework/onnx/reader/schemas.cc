#include "oarlock/framework/onnx/reader/schemas.h"

#include <onnx/defs/operator_sets.h>

#include <algorithm>
#include <array>
#include <map>
#include <mutex>
#include <set>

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

int NewestOpset() {
  return onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map().at("").second;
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
    const onnx::OpSchema* schema = FindSchema(version.op_type, NewestOpset());
    if (schema->HasFunction()) names.insert(schema->Name());
  }
  return {names.begin(), names.end()};
}

}  // namespace oarlock::internal
