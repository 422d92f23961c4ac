// Defines the struct behind the C interface's opaque oarlock_context.

#ifndef OARLOCK_TOOLS_HOSTS_C_CONTEXT_H_
#define OARLOCK_TOOLS_HOSTS_C_CONTEXT_H_

#include <deque>
#include <memory>
#include <string>

#include "oarlock/framework/runtime/eager.h"
#include "oarlock/tools/hosts/c/attributes.h"

// NOLINTNEXTLINE(readability-identifier-naming): the C interface names it.
struct oarlock_context {
  oarlock_context(std::shared_ptr<const oarlock::Registry> ops, const oarlock::Options& settings);

  // Applies `change` to a copy of the registry, and switches to the copy. Existing programs and
  // plans keep the old registry, which must not change under them.
  void Extend(oarlock::FunctionRef<void(oarlock::Registry&)> change);

  // Owns the strings and attributes that `info` points to.
  struct OpInfo {
    OpInfo(const oarlock::Registry& registry, std::string op);

    std::string name;
    oarlock::c_api::AttributeList attributes;
    oarlock_op_info info;
  };

  std::shared_ptr<const oarlock::Registry> registry;
  oarlock::Options options;
  oarlock::Eager eager;
  // This is a deque because an OpInfo points into itself, and so must not move.
  std::deque<OpInfo> infos;
};

#endif  // OARLOCK_TOOLS_HOSTS_C_CONTEXT_H_
