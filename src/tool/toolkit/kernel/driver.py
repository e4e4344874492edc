"""The inside of a Python session. It uses the standard library alone, so that any interpreter will do."""

import ast
import base64
import contextlib
import importlib
import inspect
import io
import json
import linecache
import os
import re
import signal
import sys
import traceback
import types
import warnings
from typing import Any

MOST_FIGURES = 20
INSTALLED = ("bin", "lib", "lib64", "pyvenv.cfg", "ssl", "share/zoneinfo")


class TimeIsUp(BaseException):
    """No `except Exception` in the code stops it."""


class Figures:
    """A matplotlib backend that keeps what is shown."""

    def __init__(self) -> None:
        self.images: dict[str, None] = {}
        self.backend = backend = types.ModuleType("toolyard_figures")
        vars(backend).update(show=self.collect, __getattr__=self.lazily)
        sys.modules[backend.__name__] = backend
        os.environ["MPLBACKEND"] = f"module://{backend.__name__}"
        # Programs that the code starts have no such module.
        os.unsetenv("MPLBACKEND")
        warnings.filterwarnings("ignore", "FigureCanvasAgg is non-interactive")

    def lazily(self, name: str) -> Any:
        if name != "FigureCanvas":
            raise AttributeError(name)
        vars(self.backend)[name] = importlib.import_module("matplotlib.backends.backend_agg").FigureCanvas
        return vars(self.backend)[name]

    def add(self, figure: Any) -> None:
        png = io.BytesIO()
        figure.savefig(png, format="png", dpi=100, bbox_inches="tight")
        self.images[base64.b64encode(png.getvalue()).decode()] = None

    def collect(self, *_: object, **__: object) -> None:
        if pyplot := sys.modules.get("matplotlib.pyplot"):
            try:
                for number in pyplot.get_fignums():
                    self.add(pyplot.figure(number))
            finally:
                pyplot.close("all")

    def take(self, room: int) -> list[str]:
        images, self.images = list(self.images), {}
        kept: list[str] = []
        for image in images[:MOST_FIGURES]:
            if len(image) <= room:
                room -= len(image)
                kept.append(image)
        if len(kept) < len(images):
            print(f"[{len(images) - len(kept)} of {len(images)} figures are left out. Draw fewer.]")
        return kept


class Session:
    def __init__(self) -> None:
        # Pickle and multiprocessing look for the code's classes here.
        self.main = sys.modules["__main__"] = types.ModuleType("__main__")
        self.figures = Figures()
        self.calls = 0
        vars(self.main)["display"] = self.display

    def evaluate(self, code: str) -> str | None:
        self.calls += 1
        name, code = f"<call {self.calls}>", re.sub(r"(?m)^%matplotlib\b.*", "", code)
        linecache.cache[name] = (len(code), None, code.splitlines(keepends=True), name)
        module = compile(code, name, "exec", ast.PyCF_ONLY_AST)
        assert isinstance(module, ast.Module)
        last = module.body.pop() if module.body and isinstance(module.body[-1], ast.Expr) else None
        self.execute(module, name, "exec")
        value = self.execute(ast.Expression(last.value), name, "eval") if isinstance(last, ast.Expr) else None
        shown = None if code.rstrip().endswith(";") else self.show(value)
        self.figures.collect()
        return shown

    def execute(self, tree: ast.Module | ast.Expression, name: str, mode: str) -> object:
        code = compile(tree, name, mode, ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        value = eval(code, vars(self.main))
        return (
            importlib.import_module("asyncio").run(value) if code.co_flags & inspect.CO_COROUTINE else value
        )

    def show(self, value: object) -> str | None:
        if type(value).__module__ == "matplotlib.figure":
            self.figures.add(value)
        return None if value is None else repr(value)

    def display(self, *values: object) -> None:
        print(*map(self.show, values), sep="\n")

    def run(self, code: str, seconds: float, room: int) -> dict[str, Any]:
        value, error, timed_out = None, None, False
        signal.signal(signal.SIGALRM, interrupt)
        try:
            try:
                signal.setitimer(signal.ITIMER_REAL, seconds)
                value = self.evaluate(code)
            finally:
                signal.setitimer(signal.ITIMER_REAL, 0)
        except BaseException as raised:
            timed_out, error = isinstance(raised, TimeIsUp), explain(raised)
            if pyplot := sys.modules.get("matplotlib.pyplot"):
                pyplot.close("all")
        figures = self.figures.take(2 * room)
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                stream.flush()
        return {
            "value": cut(value, room),
            "error": cut(error, room),
            "timed_out": timed_out,
            "figures": figures,
        }


def interrupt(*_: object) -> None:
    raise TimeIsUp


def explain(raised: BaseException) -> str:
    report = traceback.TracebackException.from_exception(raised)
    report.stack[:] = [frame for frame in report.stack if frame.filename != "<string>"]
    return "".join(report.format())


def cut(text: str | None, room: int) -> str | None:
    if text is None:
        return None
    # JSON has no place for half of a surrogate pair.
    data = text.encode(errors="replace")
    return (data if len(data) <= room else data[: room // 2] + b" [...] " + data[-room // 2 :]).decode(
        errors="replace"
    )


def serve() -> None:
    # The code gets an empty input, and one pipe for both its outputs, which keeps their lines in order.
    requests, answers = open(os.dup(0), "rb"), open(os.dup(1), "wb")  # noqa: SIM115
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(1, 2)
    # Each thread of a numeric library counts against the limits on processes and memory.
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(name, "1")
    sys.path.insert(0, "")
    os.environ["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    session, own = Session(), os.getpid()
    for line in requests:
        request = json.loads(line)
        answer = session.run(request["code"], request["seconds"], request["room"])
        if os.getpid() != own:
            os._exit(0)
        answers.write(f"{request['mark']}{json.dumps(answer, ensure_ascii=False)}\n".encode())
        answers.flush()


def locate() -> None:
    # A prefix may be a home folder or a project's, so only what is installed there is read.
    read = [os.path.join(prefix, part) for prefix in {sys.prefix, sys.base_prefix} for part in INSTALLED]
    read += [path for path in sys.path if os.path.basename(path) in ("site-packages", "dist-packages")]
    print(json.dumps({"executable": sys.executable, "read": sorted(filter(os.path.exists, read))}))


if __name__ == "__main__":
    locate() if sys.argv[1:] == ["locate"] else serve()
