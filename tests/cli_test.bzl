"""The rule for pytest files that drive the command line."""

def cli_test(name, src, **kwargs):
    native.sh_test(
        name = name,
        srcs = ["@conda//:pytest.sh"],
        args = ["$(rootpath %s)" % src],
        data = [src, "cli/conftest.py", "//tools:oarlock"],
        env = {"OARLOCK_CLI": "$(rootpath //tools:oarlock)"},
        **kwargs
    )
