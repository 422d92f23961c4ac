"""The rule for pytest files that drive the command line."""

def cli_test(name, src, graphviz = False, **kwargs):
    """Runs pytest on `src`. With `graphviz`, OARLOCK_DOT is the path of Graphviz's dot."""
    tools = {"OARLOCK_CLI": "//tools:oarlock"} | ({"OARLOCK_DOT": "@conda//:dot"} if graphviz else {})
    native.sh_test(
        name = name,
        srcs = ["@conda//:pytest.sh"],
        args = ["$(rootpath %s)" % src],
        data = [src, "cli/conftest.py"] + tools.values(),
        env = {variable: "$(rootpath %s)" % tool for variable, tool in tools.items()},
        **kwargs
    )
