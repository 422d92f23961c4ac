// The version that the command, the C library and the packages report.

#ifndef OARLOCK_TOOLS_VERSION_H_
#define OARLOCK_TOOLS_VERSION_H_

namespace oarlock {

// The release, as the command and the plugin report it. pyproject.toml and tools/dist repeat it.
inline constexpr const char* kVersion = "1.0.0";

}  // namespace oarlock

#endif  // OARLOCK_TOOLS_VERSION_H_
