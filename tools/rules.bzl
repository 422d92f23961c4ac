"""Build rules with the project's conventions."""

# Designated initialisers leave members out on purpose.
COPTS = ["-Wall", "-Wextra", "-Wno-missing-field-initializers", "-Wno-sign-compare"]

# One Highway target for each level of --max_isa, and the baseline.
HIGHWAY_DEFINES = ["HWY_DISABLED_TARGETS='(HWY_SSSE3|HWY_AVX3_DL|HWY_AVX3_ZEN4|HWY_AVX3_SPR|HWY_AVX10_2)'"]

def oarlock_library(name, copts = [], **kwargs):
    """A cc_library whose headers are included as "oarlock/<path>"."""
    native.cc_library(
        name = name,
        copts = COPTS + copts,
        include_prefix = "oarlock",
        strip_include_prefix = "/",
        **kwargs
    )

def shared_library(name, **kwargs):
    """A shared library that exports only what the package's exports.lds names."""
    native.cc_binary(
        name = name,
        additional_linker_inputs = ["exports.lds"],
        copts = COPTS,
        # Never unloaded: its threads and thread-local objects outlive a host's use of it.
        linkopts = ["-Wl,-z,nodelete", "-Wl,-soname," + name, "-Wl,--version-script=$(location exports.lds)"],
        linkshared = True,
        **kwargs
    )

def oarlock_test(name, srcs, deps, isas = [], tags = [], **kwargs):
    """A GoogleTest suite, which runs once more under each cap in `isas`.

    Args:
      name: the uncapped test. The others are <name>_<isa>.
      srcs: compiled once for all of them.
      deps: libraries beyond the harness.
      isas: values of --max_isa. oneDNN takes its cap once, so each needs a process.
      tags: of each test. One under a cap has the tag "capped" too.
      **kwargs: passed to each cc_test.
    """

    # Test bodies are long and run once: optimising them costs more than it saves.
    native.cc_library(
        name = name + "_lib",
        testonly = True,
        srcs = srcs,
        copts = COPTS + ["-O0", "-U_FORTIFY_SOURCE"],
        deps = deps + ["//tests/harness:main"],
        alwayslink = True,
    )
    native.cc_test(name = name, tags = tags, deps = [name + "_lib"], **kwargs)
    for isa in isas:
        native.cc_test(name = name + "_" + isa, args = ["--max_isa=" + isa], tags = tags + ["capped"], deps = [name + "_lib"], **kwargs)
