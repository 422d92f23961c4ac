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

  // Changes a copy of the registry, since programs and plans may hold the old one.
  void Extend(oarlock::FunctionRef<void(oarlock::Registry&)> change);

  struct OpInfo {
    OpInfo(const oarlock::Registry& registry, std::string op);

    std::string name;
    oarlock::c_api::AttributeList attributes;
    oarlock_op_info info;
  };

  std::shared_ptr<const oarlock::Registry> registry;
  oarlock::Options options;
  oarlock::Eager eager;
  std::deque<OpInfo> infos;
};

#endif  // OARLOCK_TOOLS_HOSTS_C_CONTEXT_H_
