"""The log that says why something is compiled again."""

from typing import Any


def jit_logger(only_if_heard: bool = True) -> Any:
    """The logger, or None if its messages at the level INFO would go nowhere."""
    import logging  # kept out of `import ngraph`

    logger = logging.getLogger("ngraph.jit")
    return logger if not only_if_heard or logger.isEnabledFor(logging.INFO) else None
