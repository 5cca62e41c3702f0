"""Optional dependencies. ngraph is on no package index, so they are installed from a clone."""

from ngraph.util.system import SHELL_QUOTE


def install_hint(extra: str) -> str:
    return f"run pip install {SHELL_QUOTE}.[{extra}]{SHELL_QUOTE} in a clone of ngraph"
