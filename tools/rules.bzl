"""Build rules with the project's conventions."""

# Designated initialisers leave members out on purpose.
COPTS = ["-Wall", "-Wextra", "-Wno-missing-field-initializers", "-Wno-sign-compare"]

# One Highway target for each level of --max_isa, and the baseline.
HIGHWAY_DEFINES = ["HWY_DISABLED_TARGETS='(HWY_SSSE3|HWY_AVX3_DL|HWY_AVX3_ZEN4|HWY_AVX3_SPR|HWY_AVX10_2)'"]

def _unit_impl(ctx):
    lines = ['#include "%s/%s"' % (ctx.label.package, src) for src in ctx.attr.srcs]
    if ctx.attr.per_isa:
        # Highway includes the file that this macro names once for each ISA target. Each source
        # points the macro at itself, so it is pointed back at the unit after them.
        this = '#define HWY_TARGET_INCLUDE "%s/%s"' % (ctx.label.package, ctx.outputs.out.basename)
        undo = "#undef HWY_TARGET_INCLUDE"
        lines = [undo, this, "#include <hwy/foreach_target.h>"] + lines + [undo, this]
    ctx.actions.write(ctx.outputs.out, "\n".join(lines) + "\n")

_unit = rule(_unit_impl, attrs = {"out": attr.output(), "per_isa": attr.bool(), "srcs": attr.string_list()})

def _units(name, srcs, per_folder):
    """Returns the `srcs` and `textual_hdrs` of a unity build.

    A file spends most of its compile time on headers and templates that its neighbours need too, so
    compiling a folder as one unit is about five times as fast. The price is that file-local names
    must differ within a unit. `--config=separate` compiles each file alone.
    """
    groups = {}
    for src in srcs:
        folder, _, file = src.rpartition("/")
        per_isa = folder == "simd" or file.startswith("simd_")
        groups.setdefault("simd" if per_isa else folder if per_folder else "", []).append(src)
    units = []
    for group, members in groups.items():
        if len(members) == 1:
            units += members
            continue
        unit = "%s.%s_unit" % (name, group or "main")
        _unit(name = unit, srcs = members, out = unit + ".cc", per_isa = group == "simd")
        units.append(unit + ".cc")
    return {
        "srcs": select({Label(":separate_files"): srcs, "//conditions:default": units}),
        "textual_hdrs": [src for src in srcs if src.endswith(".cc")],
    }

def oarlock_library(name, srcs = [], copts = [], unit_per_folder = False, **kwargs):
    """A cc_library whose headers are included as "oarlock/<path>".

    Args:
      name: the library.
      srcs: compiled as one unit. Those that Highway compiles for each ISA, in simd/ or named
        simd_*.cc, make a second one.
      copts: added to the project's own.
      unit_per_folder: makes a unit of each folder, where one for all would be slow to rebuild.
      **kwargs: passed to cc_library.
    """
    native.cc_library(
        name = name,
        copts = COPTS + copts,
        include_prefix = "oarlock",
        strip_include_prefix = "/",
        **(_units(name, srcs, unit_per_folder) | kwargs)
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
        copts = COPTS + ["-O0", "-U_FORTIFY_SOURCE"],
        deps = deps + ["//tests/harness:main"],
        alwayslink = True,
        **_units(name, srcs, per_folder = False)
    )
    native.cc_test(name = name, tags = tags, deps = [name + "_lib"], **kwargs)
    for isa in isas:
        native.cc_test(name = name + "_" + isa, args = ["--max_isa=" + isa], tags = tags + ["capped"], deps = [name + "_lib"], **kwargs)
