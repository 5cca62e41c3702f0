"""Public data sets. Each reads its files from `path`, and fetches only those that are absent."""

import typing as _typing

from ngraph.frontends.neon.data.images import CIFAR10, CIFAR100, MNIST
from ngraph.frontends.neon.data.speech import Librispeech
from ngraph.frontends.neon.data.text import IMDB, PTB, Shakespeare
from ngraph.util.legacy import no_attribute as _no_attribute

__all__ = ["CIFAR10", "CIFAR100", "IMDB", "MNIST", "PTB", "Librispeech", "Shakespeare"]

if not _typing.TYPE_CHECKING:

    def __getattr__(name):
        raise _no_attribute(__name__, name)
