workspace(name = "oarlock")

load("//tools/deps:deps.bzl", "oarlock_dependencies", "oarlock_offline_stubs")

oarlock_offline_stubs()

oarlock_dependencies()
