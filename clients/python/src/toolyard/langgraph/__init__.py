"""`ToolyardNode`, which stands where a LangGraph graph has its `ToolNode`."""

from importlib.util import find_spec

if find_spec("langgraph") is None:
    raise ImportError("toolyard.langgraph needs LangGraph: pip install 'toolyard[langgraph]'")

from ._node import ToolyardNode

__all__ = ["ToolyardNode"]
