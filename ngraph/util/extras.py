"""Optional dependencies. ngraph is on no package index, so they are installed from a clone."""


def install_hint(extra: str) -> str:
    return f"run pip install '.[{extra}]' in a clone of ngraph"
