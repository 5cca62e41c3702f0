"""Letting a package implement methods that a class in a lower one declares."""

from collections.abc import Callable


def implements(base: type) -> Callable[[type], type]:
    """A class decorator that gives `base` the members of the class. `base` must annotate each."""

    def install(members: type) -> type:
        for name, member in vars(members).items():
            if callable(member) or isinstance(member, property):
                assert name in base.__annotations__, f"{base.__name__} does not declare {name}"
                setattr(base, name, member)
        return members

    return install
