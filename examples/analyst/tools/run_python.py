"""Runs the model's code. The sandbox around this process is what makes that safe."""

import json
import sys
import traceback

code = json.loads(sys.stdin.readline())["args"]["code"]
try:
    exec(compile(code, "<code>", "exec"), {"__name__": "__main__"})
except Exception as error:
    # The first frame is this file's, and of no use to the model.
    frames = error.__traceback__.tb_next if error.__traceback__ else None
    traceback.print_exception(type(error), error, frames)
    sys.exit(1)
