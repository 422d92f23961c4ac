# These need the headers of the user's Paddle, so the wheel ships them, and oarlock.paddle compiles them.
exports_files(
    glob([
        "*.cc",
        "*.h",
    ]),
    visibility = ["//tools/hosts/python:__pkg__"],
)
