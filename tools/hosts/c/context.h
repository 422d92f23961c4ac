// Defines the struct behind the C interface's opaque oarlock_context.

#ifndef OARLOCK_TOOLS_HOSTS_C_CONTEXT_H_
#define OARLOCK_TOOLS_HOSTS_C_CONTEXT_H_

#include <atomic>
#include <deque>
#include <memory>
#include <string>

#include "oarlock/framework/runtime/eager.h"
#include "oarlock/tools/hosts/c/attributes.h"
#include "oarlock/tools/hosts/c/op_library.h"

// NOLINTNEXTLINE(readability-identifier-naming): the C interface names it.
struct oarlock_context {
  oarlock_context(std::shared_ptr<const oarlock::Registry> ops, const oarlock::Options& settings);

  // Makes `eager` and `infos` anew, after a change to the registry or the options.
  void Refresh();

  // Applies `change` to a copy of the registry, and switches to the copy. Existing programs and
  // plans keep the old registry, which must not change under them.
  void Extend(oarlock::FunctionRef<void(oarlock::Registry&)> change);

  // Owns the strings and attributes that `info` points to.
  struct OpInfo {
    OpInfo(const oarlock::Registry& registry, std::string op);

    std::string name;
    std::string backends;
    oarlock::c_api::AttributeList attributes;
    oarlock_op_info info;
  };

  std::shared_ptr<const oarlock::Registry> registry;
  oarlock::Options options;
  oarlock::c_api::LoadedLibraries libraries;
  // The context's sessions share this, as the answer of their Options::onednn_switch.
  std::shared_ptr<std::atomic<bool>> uses_onednn;
  // The context's constants share this, so that each can drop its plans when it is destroyed.
  std::shared_ptr<oarlock::Eager> eager;
  // This is a deque because an OpInfo points into itself, and so must not move.
  std::deque<OpInfo> infos;
};

#endif  // OARLOCK_TOOLS_HOSTS_C_CONTEXT_H_
